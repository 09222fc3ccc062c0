"""The one form in which every GEMM reaches a module. ``csrc/gemm/binding/call.cc`` reads it."""

import math
from typing import NamedTuple

from torch import Tensor

from flashinfer_gemm.quantization.layouts import padded_scale_shape
from flashinfer_gemm.tllm_enums import SfLayout

# One factor for a whole operand or result.
GlobalScale = Tensor | float

# A tile of csrc/gemm/pack_weights.h.
PACKED_TILE_ROWS = 16
PACKED_TILE_COLUMNS = 64

# The elements of `a` under one swizzled scale.
_ELEMENTS_PER_SCALE = {"mm_nvfp4": 8, "mm_mxfp4": 16, "mm_mxfp8": 32}


class Call(NamedTuple):
    """An operator's arguments, which the binding checks.

    ``options`` holds the words of ``csrc/gemm/binding/options.cc``: an operator, and then flags.
    """

    a: Tensor
    b: Tensor
    a_scale: GlobalScale | None
    b_scale: GlobalScale | None
    alpha: GlobalScale | None
    bias: Tensor | None
    out: Tensor
    options: str

    @property
    def operator(self) -> str:
        return self.options.partition(" ")[0]

    @property
    def m(self) -> int:
        return self.a.shape[-2]

    def has(self, flag: str) -> bool:
        return flag in self.options.split()

    def with_flag(self, flag: str) -> "Call":
        return self._replace(options=f"{self.options} {flag}")

    @property
    def tuned_options(self) -> str:
        """The options without those flags that have no bearing on which tactic is fastest."""
        return self.options.replace(" no_pdl", "").replace(" pooled_workspace", "")

    def first_rows(self, m: int) -> "Call":
        """Returns the same product for the first ``m`` rows of ``a``, as views."""
        a_scale, alpha = self.a_scale, self.alpha
        if isinstance(a_scale, Tensor) and self.operator == "mm_fp8_groupwise":
            a_scale = self._first_group_scales(a_scale, m)
        elif isinstance(a_scale, Tensor) and self.operator in _ELEMENTS_PER_SCALE:
            # Both swizzled layouts store one tile of rows after another.
            layout = SfLayout.layout_8x4 if self.has("a_scale_8x4") else SfLayout.layout_128x4
            blocks = self.a.shape[1] // _ELEMENTS_PER_SCALE[self.operator]
            a_scale = a_scale.as_strided((math.prod(padded_scale_shape(layout, m, blocks)),), (1,))
        if isinstance(alpha, Tensor):
            alpha = alpha.reshape(-1)[:m]
        a, out = self.a.narrow(-2, 0, m), self.out.narrow(-2, 0, m)
        return self._replace(a=a, a_scale=a_scale, alpha=alpha, out=out)

    def _first_group_scales(self, scales: Tensor, m: int) -> Tensor:
        rows_per_scale = 128 if self.has("a_scale_per_128_rows") else 1
        rows, all_rows = -(-m // rows_per_scale), -(-self.m // rows_per_scale)
        if not self.has("scales_trtllm"):
            return scales.narrow(1 if self.has("scales_mn") else 0, 0, rows)
        rows_first = len(scales) == all_rows and (
            scales.shape[1] != all_rows or scales.stride(0) == 1
        )
        return (scales if rows_first else scales.T)[:rows]
