"""Seeded calls of every format and layout, on which kernels are checked at run time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.gemm.formats import FORMATS, is_packed
from flashinfer_gemm.gemm.operands import Source, swizzle
from flashinfer_gemm.gemm.weights import prepare_low_latency_gemm_weights
from flashinfer_gemm.quantization import shuffle_matrix_a


class Size(NamedTuple):
    m: int
    n: int
    k: int
    dtype: torch.dtype
    strided: bool  # Whether the operands and the result are columns of wider matrices.


SIZES = (
    # M, N and K end inside a tile, and K goes round the deepest pipeline.
    Size(5, 384, 2176, torch.bfloat16, strided=False),
    Size(300, 384, 2176, torch.float16, strided=True),
    # Tensors that are small and have gaps, and a last group of scales that N does not fill.
    Size(44, 160, 256, torch.bfloat16, strided=True),
    # K ends where the swizzled scales have padding, and inside a group of float scales.
    Size(70, 256, 416, torch.float16, strided=False),
    # More tiles than any GPU runs at once, so that blocks go on to a second one.
    Size(2100, 4352, 384, torch.bfloat16, strided=False),
)

# The norm of the error over that of the result. Rounding alone costs 1.7e-3 in bf16 and 2.1e-4 in
# fp16, and FP8 tensor cores that add with about 14 bits cost up to 1e-3 more.
TOLERANCE = {torch.bfloat16: 3e-3, torch.float16: 1.2e-3}
# What one element may be off by beyond its rounding, as a part of the root mean square.
_ELEMENT_TOLERANCE = 0.01
# The float64 result is made this many rows at a time, since memory may be short.
_ROWS_AT_ONCE = 512
# Columns on either side of a strided matrix. They hold NaN.
_MARGIN = 16


@dataclass(frozen=True)
class Sample:
    """A call, with the numbers that its operands stand for once all scales are applied."""

    name: str
    call: Call
    a: Tensor
    b: Tensor
    bounds: Sequence[int]  # Of the groups' rows. A call without groups has 0 and M.
    frame: Tensor  # Holds `call.out`, and is all NaN until the call runs.

    def pieces(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields some rows of the call's result at a time, with what they should be."""
        bias = self.call.bias
        for group, (start, end) in enumerate(itertools.pairwise(self.bounds)):
            index = group if self.call.has("grouped") else ...
            for first in range(start, end, _ROWS_AT_ONCE):
                rows = ..., slice(first, min(first + _ROWS_AT_ONCE, end)), slice(None)
                product = self.a[rows].double() @ self.b[index].double().mT
                yield self.call.out[rows], product if bias is None else product + bias[index]

    def fault(self) -> str | None:
        """Describes what is wrong with the result of the call, unless rounding explains it all."""
        out = self.call.out
        for actual, expected in self.pieces():
            error, typical = (actual - expected).abs(), expected.square().mean().sqrt()
            overall = float(error.square().mean().sqrt() / typical)
            if not overall < TOLERANCE[out.dtype]:
                return f"the result is off by {overall:.2g} of its norm"
            rounding = expected.abs() * (torch.finfo(out.dtype).eps / 2)
            worst = float((error - rounding).max() / typical)
            if worst > _ELEMENT_TOLERANCE:
                return f"an element is off by {worst:.2g} of a typical one"
        if self.frame.numel() - self.frame.isnan().count_nonzero() != out.numel():
            return "it writes outside the result"
        return None


class _Maker:
    def __init__(self, device: torch.device, size: Size) -> None:
        self.size = size
        self.m, self.n, self.k = size[:3]
        self.source = Source(device, seed=size.m)

    def placed(self, values: Tensor) -> Tensor:
        """Returns the values with the strides of this size."""
        if not self.size.strided:
            return values
        wide = torch.nn.functional.pad(values.view(torch.uint8), (_MARGIN, _MARGIN), value=0xFF)
        return wide[..., _MARGIN:-_MARGIN].view(values.dtype)

    def sample(
        self, options: str, exact: tuple[Tensor, Tensor], a: Tensor, *inputs: Any, **parts: Any
    ) -> Sample:
        """``a``, ``inputs`` and ``parts`` are the call's fields after its result."""
        margin = _MARGIN if self.size.strided else 0
        shape = *a.shape[:-2], self.m + 1, self.n + 2 * margin
        frame = torch.full(shape, torch.nan, dtype=self.size.dtype, device=a.device)
        bounds = parts.pop("bounds", (0, self.m))
        out = frame[..., :-1, margin : margin + self.n]
        call = Call(f"matmul {options}", out, self.placed(a), *inputs, **parts)
        given = ", ".join(name for name, part in parts.items() if part is not None)
        return Sample(f"{options} ({given}) with {self.size}", call, *exact, bounds, frame)

    def of_format(self, format: str, *groups: int) -> Iterator[Sample]:
        """Yields a call with little but the operands, and one with every part of the epilogue."""
        source, m, n = self.source, self.m, self.n
        a, b = source.tokens(format, m, self.k), source.weights(format, *groups, n, self.k)
        b_values = b.values if is_packed(format) else self.placed(b.values)
        inputs = a.values, b_values, a.scales, b.scales
        alpha = source.factors(*groups or (1,))
        exact_b = b.exact * alpha.view(*groups, 1, 1)
        parts: dict[str, Any] = {"alpha": alpha, "column_scales": b.column_scales}
        if groups:
            format += " grouped"
            parts["bounds"] = bounds = 0, m // 3, m // 3, m
            parts["offsets"] = torch.tensor(bounds, dtype=torch.int32, device=source.device)
        yield self.sample(format, (a.exact, exact_b), *inputs, **parts)

        rows, columns = source.factors(m), source.factors(*groups, n)
        exact_a = a.exact
        if groups:
            parts["a_rows"] = picked = source.codes(0, min(m, 256), m).int()
            exact_a = exact_a[picked]
        parts["column_scales"] = columns if b.column_scales is None else columns * b.column_scales
        parts["bias"] = (source.factors(*groups, n) * 16).to(self.size.dtype)
        exact = exact_a * rows[:, None] * 0.375, exact_b * columns[..., None]
        yield self.sample(format, exact, *inputs, alpha2=0.375, row_scales=rows, **parts)

    def batched(self, format: str) -> Sample:
        a = self.source.tokens(format, 2, self.m, self.k)
        b = self.source.weights(format, 2, self.n, self.k)
        inputs = a.values, self.placed(b.values), a.scales, b.scales
        alpha, alpha2 = self.source.factors(1), self.source.factors(1)
        exact = a.exact * alpha, b.exact * alpha2
        return self.sample(f"{format} batched", exact, *inputs, alpha=alpha, alpha2=alpha2)

    def other_layouts(self, format: str) -> Iterator[Sample]:
        if format in ("fp8", "mxfp8"):
            yield self.batched(format)
        if "_" in format or self.k % 128:
            return
        a, b = (
            self.source.linear(format, self.m, self.k),
            self.source.linear(format, self.n, self.k, rows_per_scale=128),
        )
        exact = a.exact, b.exact
        if a.scales is None or b.scales is None:
            prepared = prepare_low_latency_gemm_weights(b.values)
            yield self.sample(f"{format} shuffled", exact, a.values, prepared)
        elif a.scales.is_floating_point():
            scales = a.scales.T.contiguous(), b.scales.T.contiguous()
            yield self.sample(f"{format} scales_mn", exact, a.values, b.values, *scales)
        else:
            shuffled = self.placed(shuffle_matrix_a(b.values, 128))
            scales = swizzle(a.scales, 8), swizzle(shuffle_matrix_a(b.scales, 128))
            yield self.sample(f"{format} shuffled a_scale_8x4", exact, a.values, shuffled, *scales)


def make(device: torch.device, formats: Sequence[str] = FORMATS) -> Iterator[Sample]:
    """Yields new samples on a device, one at a time."""
    for format, size in itertools.product(formats, SIZES):
        maker = _Maker(device, size)
        yield from maker.of_format(format)
        yield from maker.of_format(format, 3)
        yield from maker.other_layouts(format)
