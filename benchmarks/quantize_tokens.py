"""Times the FP8, fused and masked quantizers beside the GPU's bandwidth.

Run as `python -m benchmarks.quantize_tokens`. Prints a Markdown table.
"""

import functools
from collections.abc import Callable

import torch

import flashinfer_gemm as fg
from benchmarks import tables, timing
from benchmarks.quantize import Results, rotated, rotating_calls
from flashinfer_gemm.quantization import self_test

Quantize = Callable[[torch.Tensor], Results]

_SMALL = ((1, 4096), (1, 14336), (16, 14336))
_LARGE = ((8192, 4096), (8192, 14336), (65536, 768))
_EXPERTS = 8


def _quantizers() -> dict[str, Quantize]:
    scale = torch.ones(1, device="cuda")
    every_row = torch.full((_EXPERTS,), 1 << 20, dtype=torch.int32, device="cuda")

    def masked(quantize: Callable[..., Results], *global_scale: torch.Tensor) -> Quantize:
        return lambda x: quantize(x.unflatten(0, (_EXPERTS, -1)), every_row, *global_scale)

    fp8: dict[str, Callable[..., Results]] = {
        "FP8, static": lambda x, **options: fg.fp8_quantize_per_tensor(x, scale, **options)[:1],
        "FP8 per tensor": fg.fp8_quantize_per_tensor,
        "FP8 per token": fg.fp8_quantize_per_token,
        "FP8 per group": fg.fp8_quantize_per_group,
    }
    return {
        **fp8,
        **{f"{name}, fused": functools.partial(fp8[name], silu_and_mul=True) for name in fp8},
        "NVFP4, fused": lambda x: fg.silu_and_mul_nvfp4_quantize(x, scale),
        "NVFP4, masked": masked(fg.scaled_fp4_grouped_quantize, scale),
        "NVFP4, masked, fused": masked(fg.silu_and_mul_scaled_nvfp4_experts_quantize, scale),
        "MXFP8, masked": masked(fg.mxfp8_grouped_quantize),
        "MXFP8, masked, fused": masked(fg.silu_and_mul_mxfp8_experts_quantize),
    }


def _cell(name: str, quantize: Quantize, rows: int, cols: int, bandwidth: float) -> str | None:
    if "masked" in name and rows < _EXPERTS:
        return None
    x = torch.randn(rows, cols * (2 if "fused" in name else 1), dtype=torch.bfloat16, device="cuda")
    calls = rotating_calls(quantize, rotated(x))
    chained = timing.chain_us(calls)
    if (rows, cols) in _SMALL:
        return f"{chained:.1f}, {timing.alone_us(calls):.1f}"
    moved = x.nbytes + sum(each.nbytes for each in quantize(x))
    return f"{moved / chained / bandwidth:.0%}"


def main() -> None:
    for _, check in self_test.checks(torch.device("cuda")):
        check()
    bandwidth = timing.copy_bandwidth()
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {bandwidth / 1e6:.2f} TB/s\n"
    )
    print(tables.heading("Quantizer", *(f"{rows} x {cols}" for rows, cols in _SMALL + _LARGE)))
    for name, quantize in _quantizers().items():
        cells = (_cell(name, quantize, *shape, bandwidth) for shape in _SMALL + _LARGE)
        print(tables.line(name, *cells), flush=True)


if __name__ == "__main__":
    main()
