"""Turns measurements into Markdown tables."""

import statistics
from collections import defaultdict
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    operator: str
    peer: str
    m: int
    n: int
    k: int
    ours: dict[str, float]  # microseconds, by the way of timing
    theirs: dict[str, float]  # empty if the peer is absent
    memory_us: float  # for the weights alone, at the bandwidth of a copy

    def ratio(self, way: str) -> float | None:
        return self.theirs[way] / self.ours[way] if way in self.theirs else None


def _line(*cells: object) -> str:
    return (
        "| "
        + " | ".join(
            "" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells
        )
        + " |"
    )


def _heading(*names: str) -> str:
    return _line(*names) + "\n" + "|---" * len(names) + "|"


HEADING = _heading(
    "operator",
    "N",
    "K",
    "M",
    "us",
    "peer",
    "peer us",
    "ratio",
    "alone us",
    "alone ratio",
    "of bandwidth",
    "TFLOP/s",
)


def line(row: Row) -> str:
    chain = row.ours["chain"]
    return _line(
        row.operator, row.n, row.k, row.m, chain, row.peer, row.theirs.get("chain", "absent"),
        row.ratio("chain"), row.ours.get("alone"), row.ratio("alone"),
        f"{row.memory_us / chain:.0%}", round(2e-6 * row.m * row.n * row.k / chain),
    )  # fmt: skip


def summary(rows: list[Row]) -> str:
    """Gives the geometric mean of the ratios over the shapes, and the worst of them."""
    groups = defaultdict(list)
    for row in rows:
        if row.theirs:
            groups[row.operator, row.peer, row.m].append(row)
    lines = [_heading("operator", "peer", "M", "ratio", "worst", "alone ratio")]
    for key, group in groups.items():
        chain, alone = ([r for row in group if (r := row.ratio(way))] for way in ("chain", "alone"))
        mean_alone = statistics.geometric_mean(alone) if alone else None
        lines.append(_line(*key, statistics.geometric_mean(chain), min(chain), mean_alone))
    return "\n".join(lines)
