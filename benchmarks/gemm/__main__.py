"""Times each GEMM operator beside its fastest peer. A ratio is the peer's time over ours."""

import argparse
import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import timing
from benchmarks.gemm import operators, peers, report, shapes
from benchmarks.gemm.contender import Contender

_OPERATORS: dict[str, tuple[Callable[[int, int], Contender], str]] = {
    "mm_fp8": (operators.mm_fp8, "cuBLASLt"),
    "bmm_fp8": (operators.bmm_fp8, "cuBLASLt"),
    "gemm_fp8_nt_groupwise": (operators.groupwise, "DeepGEMM"),
    "mm_mxfp8": (operators.mm_mxfp8, "cuBLAS bf16"),
    "mm_fp4": (operators.mm_fp4, "cuBLAS bf16"),
    "mm_bf16_fp4": (operators.mm_bf16_fp4, "Humming: bf16 nvfp4"),
    **{
        f"{a}_{b}": (functools.partial(operators.linear, a, b), f"Humming: {a} {b}")
        for a, b in (
            ("fp16", "nvfp4"),
            ("bf16", "mxfp4"),
            ("fp16", "mxfp4"),
            ("bf16", "fp8"),
            ("fp16", "fp8"),
            ("bf16", "groupwise"),
            ("fp8", "mxfp4"),
        )
    },
    "fp8_fp8": (functools.partial(operators.linear, "fp8", "fp8"), "`_scaled_mm`"),
}


def _shape(text: str) -> tuple[int, int]:
    n, k = map(int, text.lower().split("x"))
    return n, k


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gemm", description=__doc__)
    parser.add_argument("--operators", nargs="+", choices=_OPERATORS, default=list(_OPERATORS))
    parser.add_argument("--m", nargs="+", type=int, default=[1, 16, 64, 256, 4096])
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--shapes", nargs="+", type=_shape, default=shapes.STANDARD, metavar="NxK")
    which.add_argument(
        "--models",
        nargs="+",
        type=int,
        choices=(1, 2, 4, 8),
        metavar="RANKS",
        help="time the projections of open models at these tensor-parallel sizes",
    )
    which.add_argument(
        "--random",
        type=int,
        metavar="COUNT",
        help="time this many seeded shapes, each with one M from the least to the greatest --m",
    )
    parser.add_argument("--chain-only", action="store_true", help="skip timing calls on their own")
    parser.add_argument("--peers", type=Path, help="a folder with DeepGEMM and Humming installed")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    return parser.parse_args()


def _problems(arguments: argparse.Namespace) -> list[tuple[int, int, list[int]]]:
    """Returns N, K and the values of M for each weight."""
    if arguments.random:
        drawn = shapes.at_random(arguments.random, min(arguments.m), max(arguments.m))
        return [(n, k, [m]) for m, n, k in drawn]
    fixed = shapes.of_models(arguments.models) if arguments.models else arguments.shapes
    return [(n, k, arguments.m) for n, k in fixed]


def main() -> None:
    arguments = _arguments()
    torch.manual_seed(0)
    alone = not arguments.chain_only
    with contextlib.closing(peers.Peers(arguments.peers)) as others:
        gpu = torch.cuda.get_device_name()
        run = report.Run(gpu, str(torch.__version__), timing.copy_bandwidth())
        print(report.setting(run), report.HEADING, sep="\n\n")
        for n, k, sizes in _problems(arguments):
            for name in arguments.operators:
                set_up, peer = _OPERATORS[name]
                contender, title = set_up(n, k), peer.partition(":")[0]
                memory_us = contender.weight_bytes / run.bytes_per_us
                for m in sizes:
                    theirs = others.measure(peer, m, n, k, alone)
                    ours = contender.measure(m, alone)
                    run.rows.append(report.Row(name, title, m, n, k, ours, theirs, memory_us))
                    print(report.line(run.rows[-1]), flush=True)
            if arguments.json:
                run.save(arguments.json)
    if arguments.random:
        print("", report.spread(run), sep="\n")
    else:
        print("", report.ratios(run), report.worst_ratios(run), sep="\n\n")


if __name__ == "__main__":
    main()
