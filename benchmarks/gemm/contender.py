"""What takes part in the benchmark, and how one shape of it is checked and timed."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmarks import timing

# Far more than L2 holds, so that even lines that it favours are a small part of the whole.
_ROTATED_BYTES = 1 << 30
_MAX_COPIES = 128
# As the tensor cores become the limit, fewer copies keep a replay short.
_QUARTER_OF_THE_COPIES_M = 512
_TWO_COPIES_M = 1024
_CHECKED_ROWS = 64
_TOLERANCE = 1e-2  # A peer may round parts of a sum to bf16.

Weights = Sequence[Tensor]
Multiply = Callable[[Weights, Tensor], object]


@dataclass(frozen=True)
class Contender:
    """One implementation, set up for one weight matrix."""

    weights: Weights  # as it stores them
    values: Tensor  # what they stand for, [N, K]
    # For M tokens: their values, and a function that multiplies them by weights into `out`.
    tokens: Callable[[int], tuple[Tensor, Multiply]]
    out_dtype: torch.dtype = torch.bfloat16

    @property
    def weight_bytes(self) -> int:
        return sum(part.nbytes for part in self.weights)

    @functools.cached_property
    def copies(self) -> list[Weights]:
        count = min(max(_ROTATED_BYTES // self.weight_bytes, 2), _MAX_COPIES)
        return [[part.clone() for part in self.weights] for _ in range(count)]

    def calls(self, m: int) -> list[timing.Call]:
        """Returns a call for each copy of the weights, once one has given the right answer."""
        tokens, multiply = self.tokens(m)
        out = torch.full((m, len(self.values)), torch.nan, dtype=self.out_dtype, device="cuda")
        multiply(self.copies[-1], out)
        rows = slice(None, None, m // _CHECKED_ROWS + 1)
        expected = tokens[rows].float() @ self.values.float().T
        error = ((out[rows] - expected).norm() / expected.norm()).item()
        if not (error < _TOLERANCE and out.isfinite().all()):
            raise RuntimeError(f"wrong result for M={m}: relative error {error:.2g}")
        count = len(self.copies)
        if m >= _QUARTER_OF_THE_COPIES_M:
            count = 2 if m >= _TWO_COPIES_M else max(count // 4, 2)
        return [functools.partial(multiply, copy, out) for copy in self.copies[:count]]

    def measure(self, m: int, alone: bool) -> dict[str, float]:
        calls = self.calls(m)
        times = {"chain": timing.chain_us(calls)}
        if alone:
            times["alone"] = timing.alone_us(calls)
        return times
