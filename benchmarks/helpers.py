"""Times the preparation of weights, the layout helpers and the dequantizers beside their floors.

Run as `python -m benchmarks.helpers`. Prints Markdown tables.
"""

import functools
import statistics
import time
from collections.abc import Callable

import torch

import flashinfer_gemm
from benchmarks import tables, timing

Results = tuple[torch.Tensor, ...]

_SIZE = 8192
_ROTATED_BYTES = 200 << 20


def _gpu_us(helper: Callable[..., object], *tensors: torch.Tensor) -> float:
    """Rotates through copies of the inputs, and keeps each result, so that L2 holds neither."""
    kept: dict[int, object] = {}
    copies = [
        [each.clone() for each in tensors] for _ in range(_ROTATED_BYTES // tensors[0].nbytes)
    ]

    def call(index: int) -> None:
        kept[index] = helper(*copies[index])

    return timing.chain_us([functools.partial(call, index) for index in range(len(copies))])


def _wall_ms(call: timing.Call) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times) * 1e3


def _print_copies(x: torch.Tensor) -> None:
    values, scales = flashinfer_gemm.fp4_quantize(x, 400.0)
    helpers: list[tuple[Callable[..., object], Results, dict[str, object]]] = [
        (flashinfer_gemm.prepare_low_latency_gemm_weights, (x.to(torch.float8_e4m3fn),), {}),
        (flashinfer_gemm.prepare_bf16_fp4_weights, (values, scales), {"backend": "cudnn"}),
        (flashinfer_gemm.block_scale_interleave, (scales,), {}),
        (flashinfer_gemm.shuffle_matrix_a, (values,), {"epilogue_tile_m": 128}),
        (flashinfer_gemm.shuffle_matrix_sf_a, (scales,), {"epilogue_tile_m": 128}),
    ]
    print(tables.heading("Helper", "µs", "A plain copy, µs", "Share of its speed"))
    for helper, tensors, options in helpers:
        own = _gpu_us(functools.partial(helper, **options), *tensors)
        floor = _gpu_us(torch.clone, x.new_empty(sum(each.nbytes for each in tensors) // 2))
        print(tables.line(f"`{helper.__name__}`", own, floor, f"{floor / own:.0%}"))


def _print_dequantizers(x: torch.Tensor) -> None:
    wide = x.float()
    plain = _wall_ms(wide.cpu)
    print(tables.heading("Dequantizer", "ms", "`.cpu()` of the result alone, ms", "Ratio"))
    dequantizers: list[tuple[Callable[..., object], Results]] = [
        (flashinfer_gemm.e2m1_and_ufp8sf_scale_to_float, flashinfer_gemm.fp4_quantize(x, 400.0)),
        (flashinfer_gemm.mxfp4_dequantize, flashinfer_gemm.mxfp4_quantize(x)),
    ]
    for dequantize, tensors in dequantizers:
        own = _wall_ms(functools.partial(dequantize, *tensors))
        print(tables.line(f"`{dequantize.__name__}`", own, plain, plain / own))


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(_SIZE, _SIZE, dtype=torch.bfloat16, device="cuda")
    print(f"{torch.cuda.get_device_name()}, a matrix of {_SIZE} x {_SIZE}\n")
    _print_copies(x)
    print()
    _print_dequantizers(x)


if __name__ == "__main__":
    main()
