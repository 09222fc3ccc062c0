"""Ways to time GPU calls. Every result is in microseconds per call."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]

_REPLAYS = 5
_MIN_REPLAY_US = 500
# A card that has just worked hard runs at a lower clock, which would favour whoever goes first.
_REST_PER_BUSY_SECOND = 2


def _capture(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for call in calls:
            call()
    finally:
        graph.capture_end()
    return graph


def _replay_us(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    time.sleep(_REST_PER_BUSY_SECOND * events[0].elapsed_time(events[-1]) / 1e3)
    return 1e3 * float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])))


def chain_us(calls: Sequence[Call]) -> float:
    """Times calls back to back in a CUDA graph: the median of several replays.

    The calls should differ only in which copy of the data they use.
    """
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        calls[0]()  # Whatever a first call on a stream loads or allocates, a capture cannot.
        graph = _capture(calls)
        rounds = int(_MIN_REPLAY_US / _replay_us(graph, 1)) + 1
        if rounds > 1:
            graph = _capture(list(calls) * rounds)
        return _replay_us(graph, _REPLAYS) / (len(calls) * rounds)


@functools.cache
def _spacer() -> tuple[Call, float]:
    """Returns the smallest of ordinary kernels, and its time."""
    call = torch.zeros(1, device="cuda").neg_
    # The first timing of a process comes out long, and now and then another does.
    return call, statistics.median(chain_us([call] * 64) for _ in range(5))


def alone_us(calls: Sequence[Call]) -> float:
    """Times calls that an ordinary kernel keeps apart, less the time of that kernel."""
    spacer, spacer_us = _spacer()
    return 2 * chain_us([each for call in calls for each in (call, spacer)]) - spacer_us


def host_us(call: Call, count: int = 200, rounds: int = 9) -> float:
    """Times the host's side of an eager call. `count` launches fit in the driver's queue."""
    times = []
    for _ in range(rounds):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / count * 1e6


def copy_bandwidth() -> float:
    """Returns the bytes per microsecond, read and written, of a large copy on the GPU."""
    source = torch.randint(256, (1 << 30,), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return (
        2
        * source.nbytes
        / chain_us([lambda: torch.add(source.view(torch.int32), 1, out=target.view(torch.int32))])
    )
