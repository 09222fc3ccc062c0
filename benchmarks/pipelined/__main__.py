"""Times the kernels that a GPU gets when it has none of its own. Prints Markdown tables.

Run as `python -m benchmarks.pipelined [--peer FILE]`. docs/pipelined-kernel.md describes both.
"""

import argparse
import functools
import runpy
import statistics
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from benchmarks import tables, timing
from benchmarks.pipelined import rate
from flashinfer_gemm.gemm import force_tactic, record_tactics
from flashinfer_gemm.gemm.formats import FORMATS
from flashinfer_gemm.gemm.general import matmul
from flashinfer_gemm.gemm.operands import Source
from flashinfer_gemm.gemm.packing import pack

# Takes NVFP4 values and linear scales, and gives a function of the tokens and the result.
Prepare = Callable[[Tensor, Tensor], Callable[[Tensor, Tensor], object]]

# N and K of the layers of Llama 3 8B, and of two of its 70B model on one of four GPUs.
SHAPES = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (2560, 8192), (14336, 8192))
SMALL_M = (1, 8, 16)
LARGE_M = (64, 128, 256, 512, 1024, 2048, 4096)
_RATE_SHAPE = 4096, 8192, 8192
_ROTATED_BYTES = 150 << 20


def _own(values: Tensor, scales: Tensor) -> Callable[[Tensor, Tensor], object]:
    b, b_scale, _ = pack("bf16_nvfp4", values, scales)
    return lambda a, out: matmul("bf16_nvfp4", a, b, None, b_scale, out=out)


def _tactic(call: timing.Call) -> str:
    """Returns the tactic that a call would get if this GPU had no kernels of its own."""
    with record_tactics() as records:
        call()
    return next(name for name in records[0].offered if name.startswith(("pipelined", "portable")))


def _check(call: timing.Call, out: Tensor, expected: Tensor) -> None:
    out.fill_(torch.nan)
    call()
    if not (out - expected).norm() < 5e-3 * expected.norm():
        raise SystemExit(f"a result of shape {tuple(out.shape)} is wrong")


def _times(calls: Sequence[timing.Call], m: int) -> tuple[float, float]:
    """Returns the time in a chain, and on its own. From M = 512 the two are the same."""
    if m < 512:
        return timing.chain_us(calls), timing.alone_us(calls)
    return (timing.chain_us(calls[:2]),) * 2


def print_nvfp4(source: Source, peer: Prepare) -> None:
    ratios: dict[int, list[tuple[float, float]]] = {m: [] for m in SMALL_M + LARGE_M}
    print(tables.heading("N", "K", "M", "Tactic", "µs", "Alone", "Peer, µs", "Peer alone"))
    for n, k in SHAPES:
        weights = source.linear("nvfp4", n, k)
        assert weights.scales is not None
        copies = range(_ROTATED_BYTES // weights.values.nbytes + 1)
        prepared = [[f(weights.values, weights.scales) for _ in copies] for f in (_own, peer)]
        for m in ratios:
            a = torch.randn(m, k, dtype=torch.bfloat16, device=source.device)
            out = a.new_empty(m, n)
            ours, theirs = ([functools.partial(f, a, out) for f in each] for each in prepared)
            expected = a[-64:].float() @ weights.exact.T
            tactic = _tactic(ours[0])
            with force_tactic(tactic):
                for calls in ours, theirs:
                    _check(calls[0], out[-64:], expected)
                own, other = _times(ours, m), _times(theirs, m)
            ratios[m].append((other[0] / own[0], other[1] / own[1]))
            print(tables.line(n, k, m, tactic, *own, *other))
    print("\n" + tables.heading("M", "Speedup in a chain", "Worst", "Speedup alone", "Worst"))
    for m, pairs in ratios.items():
        ways = zip(*pairs, strict=True)
        print(tables.line(m, *(f(way) for way in ways for f in (statistics.geometric_mean, min))))


def print_formats(source: Source, limit: float) -> None:
    m, n, k = _RATE_SHAPE
    print(f"mma.sync runs at {limit:.0f} TFLOP/s. M = {m}, N = {n}, K = {k}.\n")
    print(tables.heading("Format", "Tactic", "µs", "TFLOP/s", "Share of the rate"))
    for name in FORMATS:
        a, b = source.tokens(name, m, k), source.weights(name, n, k)
        out = torch.empty(m, n, dtype=torch.bfloat16, device=source.device)
        call = functools.partial(
            matmul,
            name,
            a.values,
            b.values,
            a.scales,
            b.scales,
            column_scales=b.column_scales,
            out=out,
        )
        tactic = _tactic(call)
        with force_tactic(tactic):
            _check(call, out[-64:], a.exact[-64:] @ b.exact.T)
            time = timing.chain_us([call])
        teraflops = 2 * m * n * k / time / 1e6
        print(tables.line(name, tactic, round(time), round(teraflops), f"{teraflops / limit:.0%}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python file whose `prepare` gives another NVFP4 kernel")
    peer = parser.parse_args().peer
    prepare = runpy.run_path(peer)["prepare"] if peer else None
    source = Source(torch.device("cuda"), seed=0)
    print(f"{torch.cuda.get_device_name()}\n")
    print_formats(source, rate.teraflops(rate.build()))
    if prepare:
        print()
        print_nvfp4(source, prepare)


if __name__ == "__main__":
    main()
