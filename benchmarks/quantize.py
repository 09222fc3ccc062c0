"""Times the quantizers beside compiled torchao and the GPU's bandwidth.

Run as `python -m benchmarks.quantize`, with torchao installed. Prints a Markdown table.
"""

import argparse
import contextlib
import functools
import itertools
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

import flashinfer_gemm
from benchmarks import tables, timing

Results = tuple[torch.Tensor, ...]
Quantize = Callable[[torch.Tensor, torch.Tensor], Results]

_SHAPES = ("1x4096", "24x7168", "128x4096", "700x5120", "8192x8192", "16384x16384")
_ROTATED_BYTES = 400 << 20
_MAX_COPIES = 32
_MAX_WORKERS = 15
_PER_TOKEN = "NVFP4 per token"  # torchao has no such mode.

_OURS: dict[str, Quantize] = {
    "NVFP4": flashinfer_gemm.fp4_quantize,
    _PER_TOKEN: lambda x, _: flashinfer_gemm.nvfp4_quantize(
        x, 1 / (448 * 6), per_token_activation=True
    ),
    "MXFP4": lambda x, _: flashinfer_gemm.mxfp4_quantize(x),
    "MXFP8": lambda x, _: flashinfer_gemm.mxfp8_quantize(x),
}


class Case(NamedTuple):
    format: str
    rows: int
    cols: int

    def inputs(self) -> tuple[torch.Tensor, torch.Tensor]:
        torch.manual_seed(0)
        x = torch.randn(self.rows, self.cols, dtype=torch.bfloat16, device="cuda")
        return x, 448 * 6 / x.abs().max().float()


class Times(NamedTuple):
    chained: float
    alone: float
    cached: float | None  # Alone, on one copy of an input that fits in L2.


class Measurement(NamedTuple):
    ours: Times
    theirs: Times | None
    moved_bytes: int


@functools.cache
def _peer(case: Case) -> Quantize:
    # Importing torchao touches CUDA, after which a process cannot fork.
    from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
    from torchao.prototype.mx_formats.utils import to_blocked

    def nvfp4(x: torch.Tensor, g: torch.Tensor) -> Results:
        scales, values = nvfp4_tensor.nvfp4_quantize(x, 16, 1 / g)
        return values, to_blocked(scales)

    def mx(x: torch.Tensor, _: torch.Tensor) -> Results:
        scales, values = mx_tensor.to_mx(x, dtype, 32, mx_tensor.ScaleCalculationMode.RCEIL)
        return values, to_blocked(scales.view(torch.uint8))

    dtype = torch.float8_e4m3fn if case.format == "MXFP8" else torch.float4_e2m1fn_x2
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    return torch.compile(nvfp4 if case.format == "NVFP4" else mx, fullgraph=True, dynamic=False)


def _check(case: Case) -> None:
    """Also compiles the peer."""
    x, g = case.inputs()
    ours = _OURS[case.format](x, g)
    if case.format == _PER_TOKEN:
        values, scales, factors = ours
        restored = flashinfer_gemm.e2m1_and_ufp8sf_scale_to_float(values, scales, factors).to(
            x.device
        )
        if not (restored - x).norm() < 0.11 * x.float().norm():
            raise RuntimeError(f"wrong results for {case}")
        return
    for pair in zip(ours, _peer(case)(x, g), strict=True):
        left, right = (each.view(torch.uint8).flatten() for each in pair)
        if (left != right).sum() > 0.01 * len(left):  # NVFP4's ties may differ.
            raise RuntimeError(f"the results differ from torchao's for {case}")


def _alone_us(calls: Sequence[timing.Call]) -> float:
    """About one timing in ten is off by 0.5 us, which is much for a small input."""
    return statistics.median(timing.alone_us(calls) for _ in range(3))


def rotated(x: torch.Tensor) -> list[torch.Tensor]:
    return [x.clone() for _ in range(min(max(_ROTATED_BYTES // x.nbytes, 2), _MAX_COPIES))]


def rotating_calls(
    quantize: Callable[..., Results], inputs: list[torch.Tensor], *more: torch.Tensor
) -> list[timing.Call]:
    # Each call keeps its results, or the next would write to the same memory, still in L2.
    kept: dict[int, Results] = {}

    def call(index: int) -> None:
        kept[index] = quantize(inputs[index], *more)

    return [functools.partial(call, index) for index in range(len(inputs))]


def _time(quantize: Quantize, inputs: list[torch.Tensor], g: torch.Tensor) -> Times:
    calls = rotating_calls(quantize, inputs, g)
    fits = 2 * inputs[0].nbytes < torch.cuda.get_device_properties().L2_cache_size
    cached = _alone_us(calls[:1] * 8) if fits else None
    return Times(timing.chain_us(calls), _alone_us(calls), cached)


def _measure(case: Case) -> Measurement:
    x, g = case.inputs()
    inputs = rotated(x)
    quantize = _OURS[case.format]
    return Measurement(
        _time(quantize, inputs, g),
        _time(_peer(case), inputs, g) if case.format != _PER_TOKEN else None,
        x.nbytes + sum(each.nbytes for each in quantize(x, g)),
    )


def _measurements(cases: list[Case]) -> Iterator[tuple[Case, Measurement]]:
    """Processes compile the peers side by side, and then take turns at the GPU."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("fork")
    with contextlib.ExitStack() as stack:
        count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
        workers = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(count)]
        compiled_first = sorted(cases, key=lambda case: case.format == _PER_TOKEN)
        worker_of = dict(zip(compiled_first, itertools.cycle(workers)))
        for checked in [worker.submit(_check, case) for case, worker in worker_of.items()]:
            checked.result()
        for case in cases:
            yield case, worker_of[case].submit(_measure, case).result()
        for worker in workers:
            worker.shutdown(wait=False)


def _print_table(cases: list[Case]) -> None:
    measured = list(_measurements(cases))
    bandwidth = timing.copy_bandwidth()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {bandwidth / 1e6:.2f} TB/s")
    names = ("Chained µs", "Alone µs", "Of bandwidth", "Over torchao: chained", "alone", "in L2")
    print(f"\n{tables.heading('Format', 'M x K', *names)}")
    for case, (ours, theirs, moved) in measured:
        shares = ", ".join(f"{moved / each / bandwidth:.0%}" for each in (ours.chained, ours.alone))
        pairs = zip(ours, theirs or (None,) * len(ours), strict=True)
        ratios = (peer / own if peer and own else None for own, peer in pairs)
        size, share = f"{case.rows} x {case.cols}", None if ours.cached else shares
        print(tables.line(case.format, size, ours.chained, ours.alone, share, *ratios))


def _shape(text: str) -> tuple[int, int]:
    rows, cols = text.lower().split("x")
    return int(rows), int(cols)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", nargs="+", type=_shape, default=list(map(_shape, _SHAPES)), metavar="MxK"
    )
    shapes = parser.parse_args().shapes
    _print_table([Case(name, *shape) for name in _OURS for shape in shapes])


if __name__ == "__main__":
    main()
