"""The results of a run, and Markdown tables of them."""

import dataclasses
import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import tables

_BANDWIDTH_M, _FLOPS_M = 16, 4096

_Combine = Callable[[list[float]], float]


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

    @property
    def share_of_bandwidth(self) -> str:
        return f"{self.memory_us / self.ours['chain']:.0%}"

    @property
    def teraflops(self) -> int:
        return round(2e-6 * self.m * self.n * self.k / self.ours["chain"])


@dataclass(frozen=True)
class Run:
    gpu: str
    torch: str
    bytes_per_us: float  # of a large copy
    rows: list[Row] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Run":
        fields = json.loads(path.read_text())
        return cls(**fields | {"rows": [Row(**row) for row in fields["rows"]]})

    @property
    def sizes(self) -> list[int]:
        return sorted({row.m for row in self.rows})

    @property
    def contests(self) -> list[tuple[str, str]]:
        """Each operator whose peer was present, with that peer."""
        return list(dict.fromkeys((row.operator, row.peer) for row in self.rows if row.theirs))

    def ratios(self, operator: str, m: int, way: str) -> list[float]:
        rows = (row for row in self.rows if (row.operator, row.m) == (operator, m))
        return [ratio for row in rows if (ratio := row.ratio(way))]


HEADING = tables.heading(
    "operator", "N", "K", "M", "us", "peer", "peer us", "ratio", "alone us", "alone ratio",
    "of bandwidth", "TFLOP/s",
)  # fmt: skip


def line(row: Row) -> str:
    return tables.line(
        row.operator, row.n, row.k, row.m, row.ours["chain"], row.peer,
        row.theirs.get("chain", "absent"), row.ratio("chain"), row.ours.get("alone"),
        row.ratio("alone"), row.share_of_bandwidth, row.teraflops,
    )  # fmt: skip


def setting(run: Run) -> str:
    return f"{run.gpu}, torch {run.torch}. A large copy moves {run.bytes_per_us / 1e6:.2f} TB/s."


def _size_headings(run: Run) -> list[str]:
    return [f"M = {m}" if m == run.sizes[0] else str(m) for m in run.sizes]


def _cell(combine: _Combine, chain: list[float], alone: list[float]) -> str:
    return f"{combine(chain):.2f}" + (f" ({combine(alone):.2f})" if alone else "")


def _over_shapes(run: Run, title: str, combine: _Combine) -> str:
    def cell(operator: str, m: int) -> str:
        return _cell(combine, run.ratios(operator, m, "chain"), run.ratios(operator, m, "alone"))

    lines = [tables.heading(title, "peer", *_size_headings(run))]
    for operator, peer in run.contests:
        lines.append(tables.line(f"`{operator}`", peer, *(cell(operator, m) for m in run.sizes)))
    return "\n".join(lines)


def ratios(run: Run) -> str:
    """Gives the geometric means over the shapes: of chains and, in brackets, of calls alone."""
    return _over_shapes(run, "geometric mean", statistics.geometric_mean)


def worst_ratios(run: Run) -> str:
    return _over_shapes(run, "worst shape", min)


def spread(run: Run) -> str:
    """Gives each operator's mean and worst ratio over all its rows, and its worst M x N x K."""
    lines = [tables.heading("operator", "peer", "geometric mean", "worst", "at")]
    for operator, peer in run.contests:
        rows = [row for row in run.rows if row.operator == operator]
        chain, alone = ([r for row in rows if (r := row.ratio(way))] for way in ("chain", "alone"))
        worst = rows[chain.index(min(chain))]
        cells = (_cell(combine, chain, alone) for combine in (statistics.geometric_mean, min))
        lines.append(
            tables.line(f"`{operator}`", peer, *cells, f"{worst.m} x {worst.n} x {worst.k}")
        )
    return "\n".join(lines)


def _rounded(microseconds: float) -> str:
    return f"{microseconds:.{1 if microseconds < 99.95 else 0}f}"


def times(run: Run, operator: str) -> str:
    """Gives both sides' times for each shape. The run must include the M of the last columns."""
    shapes: dict[tuple[int, int], dict[int, Row]] = {}
    for row in run.rows:
        if row.operator == operator:
            shapes.setdefault((row.n, row.k), {})[row.m] = row
    lines = [tables.heading("N x K", *_size_headings(run), "bandwidth", "TFLOP/s")]
    for (n, k), rows in shapes.items():
        cells = (
            " / ".join(_rounded(side["chain"]) for side in (rows[m].ours, rows[m].theirs))
            for m in run.sizes
        )
        rates = rows[_BANDWIDTH_M].share_of_bandwidth, rows[_FLOPS_M].teraflops
        lines.append(tables.line(f"{n} x {k}", *cells, *rates))
    return "\n".join(lines)
