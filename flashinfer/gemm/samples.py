"""Small seeded calls of every format and layout, on which kernels are checked at run time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from flashinfer_gemm.gemm import call
from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.gemm.weights import prepare_bf16_fp4_weights, prepare_low_latency_gemm_weights
from flashinfer_gemm.quantization import shuffle_matrix_a
from flashinfer_gemm.quantization.dequantization import E2M1_MAGNITUDES
from flashinfer_gemm.utils import round_up

# M, N and K all end inside a tile, and K goes round the deepest pipeline.
_ROWS = (5, 300)
_N, _K = 384, 2176

# Two correct kernels can differ by one step of bf16, which is at most 2^-7 of the largest value.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Sample:
    """A call, with the float64 matrices on the CPU that its operands and factors stand for."""

    name: str
    call: Call
    a: Tensor
    b: Tensor

    def expected(self) -> Tensor:
        return self.a @ self.b.mT

    def result(self, run: Callable[[Call], None]) -> Tensor:
        """Runs the call on a poisoned output, and waits for it."""
        self.call.out.fill_(torch.nan)
        run(self.call)
        return self.call.out.cpu().double()


def mismatch(actual: Tensor, expected: Tensor) -> str | None:
    """Describes the largest difference, unless rounding explains it."""
    error = ((actual - expected).abs().max() / expected.abs().max()).item()
    return None if error <= _TOLERANCE else f"an element is off by {error:.3g} of the largest"


def _swizzle(scales: Tensor, tile: int) -> Tensor:
    rows, columns = scales.shape
    padding = 0, round_up(columns, 4) - columns, 0, round_up(rows, tile) - rows
    padded = torch.nn.functional.pad(scales, padding, value=0xFF)  # NaN, which must not spread.
    parts = (4, 32) if tile == 128 else (1, 8)
    return padded.view(len(padded) // tile, *parts, -1, 4).permute(0, 3, 2, 1, 4).flatten()


class _Maker:
    def __init__(self, device: torch.device, m: int) -> None:
        self.device = device
        self.m = m
        self.generator = torch.Generator("cpu").manual_seed(m)

    def codes(self, low: int, high: int, *shape: int) -> Tensor:
        return torch.randint(
            low, high, shape, generator=self.generator, dtype=torch.uint8, device="cpu"
        )

    def fp8(self, *shape: int) -> Tensor:
        return ((self.codes(0, 256, *shape).float() - 128) / 32).to(torch.float8_e4m3fn)

    def scalar(self, value: float) -> Tensor:
        return torch.tensor([value], dtype=torch.float32, device=self.device)

    def quantized(self, operator: int, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns values, linear scale bytes and the matrix that they stand for."""
        if operator == call.MM_MXFP8:
            values = self.fp8(rows, _K)
            decoded = values.double()
        else:
            values = self.codes(0, 256, rows, _K // 2)
            table = torch.tensor(E2M1_MAGNITUDES, dtype=torch.float64, device="cpu")
            nibbles = torch.stack((values & 15, values >> 4), -1).flatten(1)
            decoded = torch.cat((table, -table))[nibbles.int()]
        if operator == call.MM_NVFP4:
            scales = self.codes(0x28, 0x40, rows, _K // 16)
            factors = scales.view(torch.float8_e4m3fn).double()
        else:
            scales = self.codes(125, 129, rows, _K // 32)
            factors = (scales.double() - 127).exp2()
        return values, scales, (decoded.view(*factors.shape, -1) * factors[..., None]).flatten(1)

    def sample(
        self, name: str, options: int, a: Tensor, b: Tensor, *tensors: Tensor | None
    ) -> Sample:
        """``tensors`` are the call's first five: both operands, both scales and alpha."""
        out = torch.empty((*a.shape[:-1], _N), dtype=torch.bfloat16, device=self.device)
        moved = [None if each is None else each.to(self.device) for each in tensors]
        made = Call._make([*moved, None, out, options | call.PDL])
        return Sample(f"{name} at M = {self.m}", made, a, b)

    def per_tensor(self) -> Iterator[Sample]:
        a, b = self.fp8(2, self.m, _K), self.fp8(2, _N, _K)
        alpha, other = self.scalar(0.375), self.scalar(1.25)
        exact = a[0].double() * 0.375, b[0].double()
        yield self.sample("mm_fp8", call.MM_FP8, *exact, a[0], b[0], None, None, alpha)
        prepared = prepare_low_latency_gemm_weights(b[0])
        options = call.MM_FP8 | call.SHUFFLED
        yield self.sample("prepared mm_fp8", options, *exact, a[0], prepared, None, None, alpha)
        exact = a.double() * 0.375, b.double() * 1.25
        yield self.sample("bmm_fp8", call.BMM_FP8, *exact, a, b.mT, alpha, other, None)

    def groupwise(self) -> Iterator[Sample]:
        a, b = self.fp8(self.m, _K), self.fp8(_N, _K)
        a_scale = self.codes(8, 64, self.m, _K // 128).float() / 32
        b_scale = self.codes(8, 64, _N // 128, _K // 128).float() / 32
        exact = (
            a.double() * a_scale.repeat_interleave(128, 1),
            b.double() * b_scale.repeat_interleave(128, 1).repeat_interleave(128, 0),
        )
        options = call.GROUPWISE | call.B_SCALE_PER_128_ROWS
        yield self.sample("K-major groupwise FP8", options, *exact, a, b, a_scale, b_scale, None)
        options |= call.A_SCALE_TRANSPOSED | call.B_SCALE_TRANSPOSED
        a_scale, b_scale = a_scale.T.contiguous(), b_scale.T.contiguous()
        yield self.sample("MN-major groupwise FP8", options, *exact, a, b, a_scale, b_scale, None)

    def block_scaled(self, name: str, operator: int) -> Iterator[Sample]:
        a, a_scale, exact_a = self.quantized(operator, self.m)
        b, b_scale, exact_b = self.quantized(operator, _N)
        alpha = None if operator == call.MM_MXFP8 else self.scalar(0.375)
        exact = exact_a * (1 if alpha is None else 0.375), exact_b
        scales = _swizzle(a_scale, 128), _swizzle(b_scale, 128)
        yield self.sample(name, operator, *exact, a, b.T, *scales, alpha)
        options = operator | call.SHUFFLED | call.A_SCALE_8X4
        b, b_scale = shuffle_matrix_a(b, 128), shuffle_matrix_a(b_scale, 128)
        scales = _swizzle(a_scale, 8), _swizzle(b_scale, 128)
        yield self.sample(f"shuffled {name}", options, *exact, a, b.T, *scales, alpha)

    def weight_only(self) -> Iterator[Sample]:
        a = self.fp8(self.m, _K).bfloat16()
        b, b_scale, exact_b = self.quantized(call.MM_NVFP4, _N)
        b, b_scale, alpha = prepare_bf16_fp4_weights(
            b.to(self.device),
            _swizzle(b_scale, 128).to(self.device),
            self.scalar(0.375),
            backend="cute-dsl",
        )
        exact = a.double() * 0.375, exact_b
        yield self.sample("mm_bf16_fp4", call.MM_BF16_FP4, *exact, a, b, None, b_scale, alpha)


def make(device: torch.device) -> list[Sample]:
    """Returns the samples, on a device. PyTorch's own random state is left alone."""
    made: list[Sample] = []
    for m in _ROWS:
        maker = _Maker(device, m)
        made += maker.per_tensor()
        made += maker.groupwise()
        made += maker.block_scaled("MXFP8", call.MM_MXFP8)
        made += maker.block_scaled("NVFP4", call.MM_NVFP4)
        made += maker.block_scaled("MXFP4", call.MM_MXFP4)
        made += maker.weight_only()
    return made
