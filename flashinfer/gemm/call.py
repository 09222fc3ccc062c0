"""The one form in which every GEMM reaches a module. ``csrc/gemm/binding/call.cc`` reads it."""

import math
from typing import NamedTuple

from torch import Tensor

from flashinfer_gemm.quantization.layouts import padded_scale_shape
from flashinfer_gemm.tllm_enums import SfLayout

# A call's options are a plain int, since it is built and hashed on every launch: an operator...
MM_FP8, BMM_FP8, GROUPWISE, MM_MXFP8, MM_NVFP4, MM_MXFP4, MM_BF16_FP4 = range(7)
OPERATOR_MASK = 7
# ...and flags.
SHUFFLED = 1 << 3
A_SCALE_8X4 = 1 << 4
A_SCALE_TRANSPOSED = 1 << 5
B_SCALE_TRANSPOSED = 1 << 6
BATCH_INVARIANT = 1 << 7
PDL = 1 << 8
A_SCALE_PER_128_ROWS = 1 << 9
B_SCALE_PER_128_ROWS = 1 << 10

# A tile of csrc/gemm/pack_weights.h.
PACKED_TILE_ROWS = 16
PACKED_TILE_COLUMNS = 64


class Call(NamedTuple):
    """An operator's tensors as its caller passed them. The binding checks them."""

    a: Tensor
    b: Tensor
    a_scale: Tensor | None
    b_scale: Tensor | None
    alpha: Tensor | None
    bias: Tensor | None
    out: Tensor
    options: int

    @property
    def operator(self) -> int:
        return self.options & OPERATOR_MASK

    @property
    def m(self) -> int:
        return self.a.shape[-2]

    def first_rows(self, m: int) -> "Call":
        """Returns the same product for the first ``m`` rows of ``a``, as views."""
        a_scale, alpha = self.a_scale, self.alpha
        if a_scale is not None and self.operator == GROUPWISE:
            rows = -(-m // 128) if self.options & A_SCALE_PER_128_ROWS else m
            a_scale = a_scale.narrow(1 if self.options & A_SCALE_TRANSPOSED else 0, 0, rows)
        elif a_scale is not None and self.operator != BMM_FP8:
            # Both swizzled layouts store one tile of rows after another.
            layout = SfLayout.layout_8x4 if self.options & A_SCALE_8X4 else SfLayout.layout_128x4
            blocks = self.a.shape[1] // {MM_NVFP4: 8, MM_MXFP4: 16, MM_MXFP8: 32}[self.operator]
            a_scale = a_scale.as_strided((math.prod(padded_scale_shape(layout, m, blocks)),), (1,))
        if alpha is not None:
            alpha = alpha.reshape(-1)[:m]
        a, out = self.a.narrow(-2, 0, m), self.out.narrow(-2, 0, m)
        return self._replace(a=a, a_scale=a_scale, alpha=alpha, out=out)
