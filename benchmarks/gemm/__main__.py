"""Times each GEMM operator beside its fastest peer. A ratio is the peer's time over ours."""

import argparse
import contextlib
from pathlib import Path

import torch

from benchmarks import timing
from benchmarks.gemm import operators, peers, report, shapes

_OPERATORS = {
    "mm_fp8": (operators.mm_fp8, "cuBLASLt"),
    "bmm_fp8": (operators.bmm_fp8, "cuBLASLt"),
    "gemm_fp8_nt_groupwise": (operators.groupwise, "DeepGEMM"),
    "mm_mxfp8": (operators.mm_mxfp8, "cuBLAS bf16"),
    "mm_fp4": (operators.mm_fp4, "cuBLAS bf16"),
    "mm_bf16_fp4": (operators.mm_bf16_fp4, "Humming"),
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
    parser.add_argument("--chain-only", action="store_true", help="skip timing calls on their own")
    parser.add_argument("--peers", type=Path, help="a folder with DeepGEMM and Humming installed")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    torch.manual_seed(0)
    alone = not arguments.chain_only
    with contextlib.closing(peers.Peers(arguments.peers)) as others:
        gpu = torch.cuda.get_device_name()
        run = report.Run(gpu, str(torch.__version__), timing.copy_bandwidth())
        print(report.setting(run), report.HEADING, sep="\n\n")
        for n, k in shapes.of_models(arguments.models) if arguments.models else arguments.shapes:
            for name in arguments.operators:
                set_up, peer = _OPERATORS[name]
                contender = set_up(n, k)
                memory_us = contender.weight_bytes / run.bytes_per_us
                for m in arguments.m:
                    theirs = others.measure(peer, m, n, k, alone)
                    ours = contender.measure(m, alone)
                    run.rows.append(report.Row(name, peer, m, n, k, ours, theirs, memory_us))
                    print(report.line(run.rows[-1]), flush=True)
            if arguments.json:
                run.save(arguments.json)
    print("", report.ratios(run), report.worst_ratios(run), sep="\n\n")


if __name__ == "__main__":
    main()
