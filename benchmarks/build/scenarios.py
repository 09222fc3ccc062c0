"""The builds that are timed. Each scenario starts from a fresh clone and an empty cache."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from benchmarks.build.builder import Job

NAMES = ("providers", "wheels", "single")


class Step(NamedTuple):
    case: str
    job: Job
    cache: Literal["fills", "reads"] | None = None
    """A step that is only there to fill the cache, or that reads it from another clone. A builder
    without a cache leaves both out."""


def steps(scenario: str, rows: Mapping[str, str]) -> list[Step]:
    """Returns the steps of a scenario, given each CPU's architecture list."""
    providers = Job(rows, split=True)
    archs = rows["x86_64"]
    return {
        "providers": [
            Step("providers for both CPUs, cold", providers),
            Step("the same in a fresh clone, cache warm", providers, "reads"),
        ],
        "wheels": [
            Step("the x86_64 wheel, cold", Job({"x86_64": archs}), "fills"),
            Step("then that list for aarch64", Job({"aarch64": archs})),
            Step("then no change", Job({"aarch64": archs})),
            Step("then with 12.1a added", Job({"aarch64": archs + " 12.1a"})),
        ],
        "single": [Step("one wheel for 9.0a, cold", Job({"x86_64": "9.0a"}))],
    }[scenario]
