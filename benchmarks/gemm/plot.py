"""Plots the ratios in a file from ``python -m benchmarks.gemm --json``. Needs matplotlib."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.gemm.report import Row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gemm.plot", description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    rows = [Row(**row) for row in json.loads(arguments.rows.read_text())]

    sizes = sorted({row.m for row in rows})
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for operator, peer in dict.fromkeys((row.operator, row.peer) for row in rows if row.theirs):
        means = [
            statistics.geometric_mean(
                ratio
                for row in rows
                if (row.operator, row.m) == (operator, m) and (ratio := row.ratio("chain"))
            )
            for m in sizes
        ]
        axes.plot(sizes, means, marker="o", label=f"{operator} against {peer}")
    axes.axhline(1, color="gray", linewidth=0.8)
    axes.set(xscale="log", xlabel="M", ylabel="peer's time over ours")
    axes.set_xticks(sizes, [str(m) for m in sizes])
    axes.minorticks_off()
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(arguments.image, dpi=110)


if __name__ == "__main__":
    main()
