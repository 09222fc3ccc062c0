"""Sends each GEMM call to a tactic, and remembers the choice for later calls of its kind."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from flashinfer_gemm.gemm import tuning
from flashinfer_gemm.gemm.arguments import output
from flashinfer_gemm.gemm.call import BMM_FP8, PDL, Call
from flashinfer_gemm.gemm.tactics import Catalog, Launcher, Offer, catalog_of
from flashinfer_gemm.runtime import custom_op
from flashinfer_gemm.runtime.torch_internals import (
    Allocator,
    allocator,
    count_dispatch_modes,
    current_device,
)

_MAX_KEYS = 1 << 16
_MAX_KINDS_PER_KEY = 4


@dataclass(frozen=True)
class Record:
    """The tactic that ran a call, and the bytes of workspace of each one that could have."""

    chosen: str
    offered: dict[str, int]


@dataclass(frozen=True)
class Scope:
    """How a thread chooses tactics, and the launchers that it has bound that way."""

    forced: str | None = None
    pdl: bool = True
    records: list[Record] | None = None
    settings: tuning.Settings = field(default_factory=tuning.Settings)
    # For calls of given shapes, what allocates the result and a launcher for each kind of them.
    bound: dict[Any, tuple[Allocator, tuple[Launcher, ...]]] = field(default_factory=dict)


_DEFAULT_SCOPE = Scope()


class _Thread(threading.local):
    scope = _DEFAULT_SCOPE


_thread = _Thread()


def multiply(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    alpha: Tensor | None,
    bias: Tensor | None,
    out: Tensor | None,
    dtype: torch.dtype,
    options: int,
) -> Tensor:
    """Runs a `Call` on the current stream of its device, into a new tensor if ``out`` is None."""
    # A repeated eager call ends in this branch, where each Python call would add 2% to its time.
    # The key only narrows the search: a launcher checks every argument, and declines other kinds.
    if not (is_dynamo_compiling() or count_dispatch_modes()):
        try:
            device = a.get_device()
            allocate, launchers = _thread.scope.bound[options, dtype, device, a.shape, b.shape]
        except (AttributeError, KeyError, TypeError):
            launchers = ()
        if launchers and (out is not None or device == current_device()):
            result = allocate() if out is None else out
            for launcher in launchers:
                if launcher(a, b, a_scale, b_scale, alpha, bias, result, options):
                    return result
    result = output(a, b, out, dtype, options)
    _launch(a, b, a_scale, b_scale, alpha, bias, result, options)
    return result


@custom_op("gemm", mutates=("out",))
def _launch(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    alpha: Tensor | None,
    bias: Tensor | None,
    out: Tensor,
    options: int,
) -> None:
    bound = _thread.scope.bound
    key = options, out.dtype, a.get_device(), a.shape, b.shape
    _, launchers = bound.get(key, (None, ()))
    for launcher in launchers:
        if launcher(a, b, a_scale, b_scale, alpha, bias, out, options):
            return
    if new := _launch_new_kind(Call(a, b, a_scale, b_scale, alpha, bias, out, options)):
        if len(bound) >= _MAX_KEYS:
            bound.clear()
        bound[key] = allocator(out.shape, out.dtype), (new, *launchers)[:_MAX_KINDS_PER_KEY]


def _launch_new_kind(call: Call) -> Launcher | None:
    """Chooses a tactic and launches it. Returns the launcher if later calls may use it."""
    if not call.a.is_cuda:
        raise ValueError(f"{'A' if call.operator == BMM_FP8 else 'a'} must be a CUDA tensor")
    scope = _thread.scope
    if not scope.pdl:
        call = call._replace(options=call.options & ~PDL)
    with torch.cuda.device(call.a.device):
        catalog = catalog_of(call.a.device)
        offer = _choose(scope, catalog, call)
        if offer is None:
            return None
        if scope.records is not None:
            offered = {each.tactic.name: each.workspace_bytes for each in catalog.offers(call)}
            scope.records.append(Record(offer.tactic.name, offered))
        launcher = offer.tactic.bind(*call)
        launcher(*call)
        # A capture can neither compare nor time kernels, so its choice must not outlive it.
        if scope.records is not None or torch.cuda.is_current_stream_capturing():
            return None
    return launcher


def _choose(scope: Scope, catalog: Catalog, call: Call) -> Offer | None:
    """Returns the forced, the tuned or else the default tactic; None if the result is empty."""
    default = next(catalog.offers(call), None)
    if default is None:
        return None
    if scope.forced is None:
        tuned = tuning.tuned_tactic(catalog, call, scope.settings)
        return next(catalog.offers(call, only=tuned), default) if tuned else default
    if forced := next(catalog.offers(call, only=scope.forced), None):
        return forced
    raise ValueError(
        f"tactic {scope.forced!r} cannot run this call on {catalog.device} (compute capability "
        f"{catalog.gpu}); these can: {', '.join(o.tactic.name for o in catalog.offers(call))}"
    )


def current_settings() -> tuning.Settings:
    """Returns the tuning settings of this thread."""
    return _thread.scope.settings


def forget_launchers() -> None:
    """Makes the next calls choose again, once tuning results have changed."""
    _DEFAULT_SCOPE.bound.clear()
    _thread.scope.bound.clear()


@contextlib.contextmanager
def scoped(**changes: Any) -> Iterator[None]:
    """Changes fields of this thread's `Scope` for a while."""
    outer = _thread.scope
    _thread.scope = dataclasses.replace(outer, bound={}, **changes)
    try:
        yield
    finally:
        _thread.scope = outer


def force_tactic(name: str) -> contextlib.AbstractContextManager[None]:
    """Makes this thread's GEMMs use one tactic. A call that it cannot run raises ValueError."""
    return scoped(forced=name)


def disable_pdl() -> contextlib.AbstractContextManager[None]:
    """Makes this thread's GEMMs start only once the previous kernel has ended."""
    return scoped(pdl=False)


@contextlib.contextmanager
def record_tactics() -> Iterator[list[Record]]:
    """Gives a list that gains a `Record` for each GEMM that this thread launches."""
    records: list[Record] = []
    with scoped(records=records):
        yield records
