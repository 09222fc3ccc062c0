"""Seeded calls of every format and layout, on which kernels are checked at run time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from flashinfer_gemm.gemm.call import Call, GlobalScale
from flashinfer_gemm.gemm.weights import prepare_bf16_fp4_weights, prepare_low_latency_gemm_weights
from flashinfer_gemm.quantization import shuffle_matrix_a
from flashinfer_gemm.quantization.dequantization import E2M1_MAGNITUDES
from flashinfer_gemm.utils import round_up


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
    """A call, with the float64 matrices that its operands and factors stand for."""

    name: str
    call: Call
    a: Tensor
    b: Tensor
    frame: Tensor  # Holds `call.out`, and is all NaN until the call runs.

    def fault(self) -> str | None:
        """Describes what is wrong with the result of the call, unless rounding explains it all."""
        out = self.call.out
        pieces = zip(self.a.split(_ROWS_AT_ONCE, -2), out.split(_ROWS_AT_ONCE, -2), strict=True)
        for a, actual in pieces:
            expected = a @ self.b.mT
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


def _swizzle(scales: Tensor, tile: int) -> Tensor:
    rows, columns = scales.shape
    padding = 0, round_up(columns, 4) - columns, 0, round_up(rows, tile) - rows
    padded = torch.nn.functional.pad(scales, padding, value=0xFF)  # NaN, which must not spread.
    parts = (4, 32) if tile == 128 else (1, 8)
    return padded.view(len(padded) // tile, *parts, -1, 4).permute(0, 3, 2, 1, 4).flatten()


class _Maker:
    def __init__(self, device: torch.device, size: Size) -> None:
        self.device = device
        self.size = size
        self.m, self.n, self.k = size[:3]
        self.generator = torch.Generator(device).manual_seed(size.m)

    def codes(self, low: int, high: int, *shape: int) -> Tensor:
        return torch.randint(
            low, high, shape, generator=self.generator, dtype=torch.uint8, device=self.device
        )

    def placed(self, values: Tensor) -> Tensor:
        """Returns the values with the strides of this size."""
        if not self.size.strided:
            return values
        wide = torch.nn.functional.pad(values.view(torch.uint8), (_MARGIN, _MARGIN), value=0xFF)
        return wide[..., _MARGIN:-_MARGIN].view(values.dtype)

    def fp8(self, *shape: int) -> Tensor:
        return self.placed(
            ((self.codes(0, 256, *shape).float() - 128) / 32).to(torch.float8_e4m3fn)
        )

    def scalar(self, value: float) -> Tensor:
        return torch.full((1,), value, dtype=torch.float32, device=self.device)

    def quantized(self, operator: str, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns values, linear scale bytes and the matrix that they stand for."""
        if operator == "mm_mxfp8":
            values = self.fp8(rows, self.k)
            decoded = values.double()
        else:
            values = self.placed(self.codes(0, 256, rows, self.k // 2))
            table = torch.tensor(E2M1_MAGNITUDES, dtype=torch.float64, device=self.device)
            nibbles = torch.stack((values & 15, values >> 4), -1).flatten(1)
            decoded = torch.cat((table, -table))[nibbles.int()]
        if operator == "mm_nvfp4":
            scales = self.codes(0x28, 0x40, rows, self.k // 16)
            factors = scales.view(torch.float8_e4m3fn).double()
        else:
            scales = self.codes(125, 129, rows, self.k // 32)
            factors = (scales.double() - 127).exp2()
        return values, scales, (decoded.view(*factors.shape, -1) * factors[..., None]).flatten(1)

    def sample(self, options: str, a: Tensor, b: Tensor, *inputs: GlobalScale | None) -> Sample:
        """``inputs`` are the call's first five: both operands, both scales and alpha."""
        margin = _MARGIN if self.size.strided else 0
        shape = *a.shape[:-2], self.m + 1, self.n + 2 * margin
        frame = torch.full(shape, torch.nan, dtype=self.size.dtype, device=self.device)
        call = Call._make([*inputs, None, frame[..., :-1, margin : margin + self.n], options])
        return Sample(f"{options} with {self.size}", call, a, b, frame)

    def per_tensor(self) -> Iterator[Sample]:
        a, b = self.fp8(2, self.m, self.k), self.fp8(2, self.n, self.k)
        exact = a[0].double() * 0.375, b[0].double()
        yield self.sample("mm_fp8", *exact, a[0], b[0], None, None, 0.375)
        prepared, alpha = prepare_low_latency_gemm_weights(b[0]), self.scalar(0.375)
        yield self.sample("mm_fp8 shuffled", *exact, a[0], prepared, None, None, alpha)
        exact = a.double() * 0.375, b.double() * 1.25
        yield self.sample("bmm_fp8", *exact, a, b.mT, alpha, self.scalar(1.25), None)

    def groupwise(self) -> Iterator[Sample]:
        a, b = self.fp8(self.m, self.k), self.fp8(self.n, self.k)
        a_scale = self.codes(16, 64, self.m, self.k // 128).float() / 32
        b_scale = self.codes(16, 64, -(-self.n // 128), self.k // 128).float() / 32
        exact = (
            a.double() * a_scale.repeat_interleave(128, 1),
            b.double() * b_scale.repeat_interleave(128, 1).repeat_interleave(128, 0)[: self.n],
        )
        options = "mm_fp8_groupwise b_scale_per_128_rows"
        yield self.sample(options, *exact, a, b, a_scale, b_scale, None)
        a_scale, b_scale = a_scale.T.contiguous(), b_scale.T.contiguous()
        yield self.sample(f"{options} scales_mn", *exact, a, b, a_scale, b_scale, None)

    def block_scaled(self, operator: str) -> Iterator[Sample]:
        a, a_scale, exact_a = self.quantized(operator, self.m)
        b, b_scale, exact_b = self.quantized(operator, self.n)
        alpha = None if operator == "mm_mxfp8" else self.scalar(0.375)
        exact = exact_a * (1 if alpha is None else 0.375), exact_b
        scales = _swizzle(a_scale, 128), _swizzle(b_scale, 128)
        yield self.sample(operator, *exact, a, b.T, *scales, alpha)
        b, b_scale = self.placed(shuffle_matrix_a(b, 128)), shuffle_matrix_a(b_scale, 128)
        scales = _swizzle(a_scale, 8), _swizzle(b_scale, 128)
        number = None if alpha is None else 0.375
        yield self.sample(f"{operator} shuffled a_scale_8x4", *exact, a, b.T, *scales, number)

    def weight_only(self) -> Iterator[Sample]:
        a = self.placed(self.fp8(self.m, self.k).bfloat16())
        b, b_scale, exact_b = self.quantized("mm_nvfp4", self.n)
        b, b_scale, _ = prepare_bf16_fp4_weights(b, _swizzle(b_scale, 128), backend="cute-dsl")
        exact = a.double() * 0.375, exact_b
        yield self.sample("mm_bf16_fp4", *exact, a, b, None, b_scale, self.scalar(0.375))


def make(device: torch.device) -> Iterator[Sample]:
    """Yields new samples on a device, one at a time. PyTorch's own random state is left alone."""
    for size in SIZES:
        maker = _Maker(device, size)
        yield from maker.per_tensor()
        yield from maker.groupwise()
        for operator in ("mm_mxfp8", "mm_nvfp4", "mm_mxfp4"):
            yield from maker.block_scaled(operator)
        yield from maker.weight_only()
