"""Which tactic measured fastest for a problem, per GPU, build and bucket of M."""

import logging
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

from flashinfer_gemm.gemm.call import Call, traits_of
from flashinfer_gemm.gemm.tactics import Catalog
from flashinfer_gemm.gemm.timing import time_tactics
from flashinfer_gemm.gemm.tuning_cache import Buckets, Results, Target, merge

_log = logging.getLogger("flashinfer_gemm")

# What this process has measured, or read from a cache.
results: Results = {}
# For each cache, the targets that it serves or has been reported not to serve.
_accounted: dict[Path, set[Target]] = {}


@dataclass(frozen=True)
class Settings:
    """The arguments of the `autotune` contexts that a thread is in."""

    tune: bool = False
    buckets: tuple[int, ...] = tuple(2**power for power in range(31))
    round_up: bool = False
    skip_ops: frozenset[str] = frozenset()
    replays: int = 5
    tie_tolerance: float = 0.0


def adopt(path: Path, stored: Results) -> None:
    """Takes in the results of a cache. Whether they are stale shows once a device is used."""
    merge(results, stored)
    if stored:
        _accounted.setdefault(path, set()).update(stored)


def _warn_of_stale_caches(target: Target) -> None:
    for path, targets in _accounted.items():
        if target not in targets:
            same_gpu = any(each.gpu == target.gpu for each in targets)
            targets.add(target)
            warnings.warn(
                f"the tuning cache {path} is ignored for {target.gpu}: it was made "
                + ("with another build of the kernels" if same_gpu else "on another GPU"),
                RuntimeWarning,
                stacklevel=2,
            )


def _names(call: Call) -> tuple[str | None, ...]:
    """Returns the names under which `skip_ops` knows a call."""
    if call.operator == "mm_fp8" and call.has("shuffled"):
        return "mm_fp8", "trtllm_low_latency_gemm"
    return call.operator, traits_of(call.options).tuner_name


def _problem(call: Call) -> str:
    dtypes = (str(each.dtype).removeprefix("torch.") for each in (call.a, call.b, call.out))
    shape = "x".join(map(str, call.b.shape))
    return f"{call.tuned_options} b={shape} {' '.join(dtypes)}"


def _target(catalog: Catalog) -> Target:
    properties = torch.cuda.get_device_properties(catalog.device)
    gpu = f"{properties.name}, {catalog.gpu}, {properties.multi_processor_count} SMs"
    return Target(gpu, catalog.build)


def _measure(catalog: Catalog, call: Call, settings: Settings) -> str | None:
    """Returns the fastest tactic's name, or None if that is the heuristics' own choice."""
    tactics = [offer.tactic for offer in catalog.offers(call)]
    times = time_tactics(tactics, call, settings.replays)
    limit = min(times) * (1 + settings.tie_tolerance)
    winner = next(index for index, each in enumerate(times) if each <= limit)
    _log.info("M = %d: %s is the best of %d tactics", call.m, tactics[winner].name, len(tactics))
    return tactics[winner].name if winner else None


def _tune(catalog: Catalog, call: Call, settings: Settings, known: Buckets) -> None:
    # Servers tune with one pass at their largest batch, so that pass covers the smaller ones too.
    wanted = [bucket for bucket in settings.buckets if bucket <= call.m]
    if settings.round_up and not any(call.m <= bucket < 2 * call.m for bucket in known):
        wanted.append(call.m)  # The call has too few rows to time the bucket above it.
    missing = sorted(set(wanted) - set(known))
    if not missing:
        return
    problem, start = _problem(call), time.monotonic()
    _log.warning("flashinfer-gemm: tuning %s for M = %s", problem, ", ".join(map(str, missing)))
    for bucket in missing:
        try:
            known[bucket] = _measure(catalog, call.first_rows(bucket), settings)
        except torch.OutOfMemoryError:  # The call itself may still fit.
            _log.warning("flashinfer-gemm: too little GPU memory is free to tune M = %d", bucket)
    improved = sum(known.get(bucket) is not None for bucket in missing)
    _log.warning(
        "flashinfer-gemm: tuned in %.1f s; %d of %d sizes got a faster tactic",
        time.monotonic() - start,
        improved,
        len(missing),
    )


def _nearest(known: Buckets, m: int, round_up: bool) -> str | None:
    """A result speaks for rows within a factor of two of its bucket, and for no others."""
    below = sorted((bucket for bucket in known if bucket <= m < 2 * bucket), reverse=True)
    above = sorted(bucket for bucket in known if m <= bucket < 2 * m)
    buckets = above + below if round_up else below
    return known[buckets[0]] if buckets else None


def tuned_tactic(catalog: Catalog, call: Call, settings: Settings) -> str | None:
    """Returns the name of the tactic that tuning prefers to the heuristics' choice, if any."""
    if not (results or settings.tune) or settings.skip_ops.intersection(_names(call)):
        return None
    # Tactics add in different orders, so one per bucket would make a row's bits depend on M.
    if call.has("batch_invariant"):
        return None
    target = _target(catalog)
    _warn_of_stale_caches(target)
    problems = results.setdefault(target, {})
    if settings.tune and not torch.cuda.is_current_stream_capturing():
        _tune(catalog, call, settings, problems.setdefault(_problem(call), {}))
    return _nearest(problems.get(_problem(call), {}), call.m, settings.round_up)
