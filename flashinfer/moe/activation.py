"""How an expert joins the results of its gate and up projections."""

import math
from typing import NamedTuple

from torch import Tensor


class Activation(NamedTuple):
    """``g * sigmoid(alpha * g) * (u + up_offset)``, which by default is ``silu(gate) * up``.

    ``g`` is the gate cut off above at ``limit``, and ``u`` the up value cut off at both ends.
    """

    alpha: float = 1.0
    limit: float = math.inf
    up_offset: float = 0.0

    def apply(self, gate_up: Tensor) -> Tensor:
        """Takes ``[..., 2 I]``, the gate's half first, and computes in the tensor's own dtype."""
        gate, up = gate_up.chunk(2, -1)
        gate, up = gate.clamp(max=self.limit), up.clamp(-self.limit, self.limit)
        return gate * (self.alpha * gate).sigmoid() * (up + self.up_offset)


SILU = Activation()
GPT_OSS = Activation(alpha=1.702, limit=7.0, up_offset=1.0)
