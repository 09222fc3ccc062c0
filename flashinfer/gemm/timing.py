"""Times tactics as a model would meet them: launched back to back, with weights that L2 lacks."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence

import torch

from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.gemm.tactics import Tactic

_MAX_COPIES = 32


def copies_beyond_l2(weights: torch.Tensor) -> int:
    """Returns how many more copies of a tensor it takes for L2 to have lost each by its turn."""
    l2_bytes: int = torch.cuda.get_device_properties(weights.device).L2_cache_size
    return min(2 * l2_bytes // max(weights.nbytes, 1), _MAX_COPIES)


def time_in_graph(launches: Sequence[Callable[[], object]], replays: int) -> float:
    """Returns the median milliseconds of a graph of these launches."""
    # A graph takes its workspace from a pool of its own, which shares no memory with PyTorch's
    # cache and outlives the graph. Emptying the cache twice keeps one workspace alive at a time.
    launches[0]()  # A capture must not be the first to load a kernel.
    torch.cuda.empty_cache()
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for launch in launches:
                    launch()
            finally:
                graph.capture_end()
        events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
        for event in events:
            graph.replay()
            event.record()
        events[-1].synchronize()
    finally:
        graph.reset()
        torch.cuda.empty_cache()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])))


def time_tactics(tactics: list[Tactic], call: Call, replays: int) -> list[float]:
    """Returns times that compare with each other. The call's device must be the current one.

    A tactic whose workspace does not fit takes infinitely long, unless it is the first, against
    which the others are judged: then this raises ``torch.OutOfMemoryError``.
    """
    calls = [call, *(call._replace(b=_copy(call.b)) for _ in range(copies_beyond_l2(call.b)))]

    def time(tactic: Tactic) -> float:
        return time_in_graph([functools.partial(tactic.run, each) for each in calls], replays)

    times = [time(tactics[0])]
    for tactic in tactics[1:]:
        try:
            times.append(time(tactic))
        except torch.OutOfMemoryError:
            times.append(math.inf)
    return times


def _copy(weights: torch.Tensor) -> torch.Tensor:
    """Copies the bytes and keeps the strides, on which a tactic's support may depend."""
    span = 1 + sum(
        (size - 1) * step for size, step in zip(weights.shape, weights.stride(), strict=True)
    )
    stored = weights.as_strided((span,), (1,)).view(torch.uint8).clone()
    return stored.view(weights.dtype).as_strided(weights.shape, weights.stride())
