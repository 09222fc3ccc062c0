"""Times a step, and breaks its time down by kernel."""

import collections
import statistics
import time
from collections.abc import Callable

import torch

from benchmarks import tables
from benchmarks.model.llama import Step

_ROUNDS = 5


def capture(step: Step) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    step.rewind()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def seconds_per_step(step: Step, run: Callable[[], object], steps: int) -> float:
    """Returns the median over some rounds of ``steps`` steps, by the host's clock."""
    times = []
    for _ in range(_ROUNDS):
        step.rewind()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / steps


def profile(step: Step, run: Callable[[], object]) -> str:
    """Returns a table of kernels. Since they overlap, each is charged from the last one's end."""
    step.rewind()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        run()
        torch.cuda.synchronize()
    events = [e for e in profiler.events() if e.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.end)
    # A GEMM's name does not tell its shape, but the kernels around it do.
    charged = collections.defaultdict(list)
    for before, event, after in zip(events, events[1:], events[2:], strict=False):
        charged[before.name, after.name, event.name].append(
            event.time_range.end - before.time_range.end
        )
    rows = [tables.heading("Kernel", "Calls", "µs each", "µs in all")]
    for (*_, name), times in charged.items():
        rows.append(tables.line(name[:90], len(times), statistics.median(times), round(sum(times))))
    return "\n".join(rows)
