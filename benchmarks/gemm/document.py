"""Rewrites the GEMM tables and the plot of a page from three runs' JSON. Needs matplotlib."""

import argparse
import re
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.gemm import report

_SECTION = re.compile(r"<!-- generated: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def _plot(run: report.Run, image: Path) -> None:
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for operator, peer in run.contests:
        means = [statistics.geometric_mean(run.ratios(operator, m, "chain")) for m in run.sizes]
        axes.plot(run.sizes, means, marker="o", label=f"{operator} against {peer}")
    axes.axhline(1, color="gray", linewidth=0.8)
    axes.set(xscale="log", xlabel="M", ylabel="peer's time over ours")
    axes.set_xticks(run.sizes, [str(m) for m in run.sizes])
    axes.minorticks_off()
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(image, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gemm.document", description=__doc__)
    parser.add_argument("standard", type=Path, help="a run with the default shapes and M")
    parser.add_argument("weight_only", type=Path, help="a run of the other weight-only formats")
    parser.add_argument("random", type=Path, help="a run with --random")
    parser.add_argument("page", type=Path, help="the plot goes beside it, as a PNG of its name")
    arguments = parser.parse_args()
    standard = report.Run.load(arguments.standard)

    sections = {
        "setting": report.setting(standard),
        "ratios": report.ratios(standard),
        "times": "\n\n".join(
            f"### `{operator}` / {peer}\n\n{report.times(standard, operator)}"
            for operator, peer in standard.contests
        ),
        "weight_only": report.ratios(report.Run.load(arguments.weight_only)),
        "random": report.spread(report.Run.load(arguments.random)),
    }
    page = _SECTION.sub(
        lambda old: f"<!-- generated: {old[1]} -->\n\n{sections[old[1]]}\n\n<!-- end -->",
        arguments.page.read_text(),
    )
    arguments.page.write_text(page)
    _plot(standard, arguments.page.with_suffix(".png"))


if __name__ == "__main__":
    main()
