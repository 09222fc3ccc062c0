"""Measures which GEMM tactic is fastest, in place of the heuristics' guess."""

import contextlib
import copy
import dataclasses
import operator
import os
from collections.abc import Iterable, Iterator
from typing import Any

from flashinfer_gemm.gemm import dispatch, tuning, tuning_cache


@contextlib.contextmanager
def autotune(
    tune_mode: bool = True,
    cache: str | os.PathLike[str] | None = None,
    tuning_buckets: Iterable[int] | None = None,
    round_up: bool | None = None,
    skip_ops: str | Iterable[str] | None = None,
    cuda_graph_profile_replays: int | None = None,
    tie_tolerance: float | None = None,
) -> Iterator[None]:
    """Tunes the GEMMs that this thread calls inside it. The results serve the whole process.

    A call with M rows is timed at each of ``tuning_buckets`` up to M, by default the powers of two.
    Later calls take the result of the bucket below their M, or above it with ``round_up``.
    ``cache`` names a JSON file that is read on entry and gains the new results on exit, also
    after an exception; with ``tune_mode=False`` it is only read. A tactic within ``tie_tolerance``
    of the fastest wins if it is listed earlier, and the heuristics' choice is listed first. None
    keeps the value of an enclosing context, and ``skip_ops`` adds to it.
    """
    # A path in this place would count as True, and its results would never be saved.
    if tune_mode not in (True, False):
        raise ValueError(f"tune_mode must be True or False, not {tune_mode!r}; a file is cache=")
    outer = dispatch.current_settings()
    skipped = [skip_ops] if isinstance(skip_ops, str) else skip_ops or []
    changes: dict[str, Any] = {"tune": tune_mode, "skip_ops": outer.skip_ops.union(skipped)}
    if tuning_buckets is not None:
        changes["buckets"] = buckets = tuple(sorted(set(map(operator.index, tuning_buckets))))
        if not buckets or buckets[0] < 1:
            raise ValueError(f"tuning_buckets must hold positive sizes, not {buckets}")
    if round_up is not None:
        changes["round_up"] = round_up
    if cuda_graph_profile_replays is not None:
        if cuda_graph_profile_replays < 1:
            raise ValueError(
                f"cuda_graph_profile_replays must be at least 1, not {cuda_graph_profile_replays}"
            )
        changes["replays"] = cuda_graph_profile_replays
    if tie_tolerance is not None:
        if not 0 <= tie_tolerance < 1:
            raise ValueError(f"tie_tolerance must be from 0 to below 1, not {tie_tolerance}")
        changes["tie_tolerance"] = tie_tolerance

    path = None if cache is None else tuning_cache.usable_path(cache)
    stored = tuning_cache.load(path) if path else {}
    if path:
        tuning.adopt(path, stored)
    try:
        with dispatch.scoped(settings=dataclasses.replace(outer, **changes)):
            yield
    finally:
        dispatch.forget_launchers()
        if path and tune_mode:
            known = copy.deepcopy(stored)
            tuning_cache.merge(known, tuning.results)
            if known != stored:
                tuning_cache.save(path, known)
