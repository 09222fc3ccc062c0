"""Times what a process pays once: the import, and the first call of a quantizer and of a GEMM.

Run as `python -m benchmarks.startup`, with a wheel installed. Prints a Markdown table.
"""

import contextlib
import multiprocessing
import statistics
import time
from collections.abc import Iterator

import torch

from benchmarks import tables

_PROCESSES = 3


def _steps() -> dict[str, float]:
    """Runs in a process that has imported PyTorch and not yet used the GPU."""
    times = {}

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times[name] = (time.perf_counter() - start) * 1e3

    with step("`import flashinfer_gemm`"):
        import flashinfer_gemm
    with step("PyTorch's CUDA context and first tensors, for comparison"):
        x = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")
        w, one = x.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    with step("First `fp4_quantize`, which also finds the wheels and imports tvm-ffi"):
        flashinfer_gemm.fp4_quantize(x, one)
    with step("Then the first `mxfp8_quantize`"):
        flashinfer_gemm.mxfp8_quantize(x)
    with step("Then the first `mm_fp8`"):
        flashinfer_gemm.mm_fp8(w[:16], w, one, backend="auto")
    with step("Then `mm_fp8` with a new M"):
        flashinfer_gemm.mm_fp8(w[:15], w, one, backend="auto")
    with step("First `torch._scaled_mm`, for comparison"):
        torch._scaled_mm(w[:16], w.T, one, one, out_dtype=x.dtype)
    return times


def main() -> None:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        runs = [pool.apply(_steps) for _ in range(_PROCESSES)]
    print(tables.heading("Step", "ms"))
    for name in runs[0]:
        print(tables.line(name, f"{statistics.median(run[name] for run in runs):.1f}"))


if __name__ == "__main__":
    main()
