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
from flashinfer_gemm.gemm.arguments import check_on_gpu, check_result, convert_scales, keyword_flags
from flashinfer_gemm.gemm.call import Call, GlobalScale
from flashinfer_gemm.gemm.tactics import Catalog, Launcher, Offer, catalog_of, launch
from flashinfer_gemm.runtime import custom_op, is_traced
from flashinfer_gemm.runtime.torch_internals import (
    Allocator,
    allocator,
    count_dispatch_modes,
    current_device,
    increment_version,
    is_jit_tracing,
)

_MAX_KEYS = 1 << 16
_MAX_KINDS_PER_KEY = 8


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
    options: str,
    dtype: torch.dtype,
    batch_invariant: bool,
    enable_pdl: bool | None,
    out: Tensor | None,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    alpha: GlobalScale | None = None,
    bias: Tensor | None = None,
    offsets: Tensor | None = None,
    alpha2: GlobalScale | None = None,
    row_scales: Tensor | None = None,
    column_scales: Tensor | None = None,
    a_rows: Tensor | None = None,
) -> Tensor:
    """Runs a `Call` on the current stream of its device, into a new tensor if ``out`` is None."""
    if batch_invariant or not enable_pdl:
        options += keyword_flags(batch_invariant, enable_pdl)
    inputs = a, b, a_scale, b_scale, alpha, bias, offsets, alpha2, row_scales, column_scales, a_rows

    # A repeated eager call ends in this branch, where each Python call would add 2% to its time.
    # The key only narrows the search: a launcher declines every call of another kind than its own.
    if not (is_dynamo_compiling() or count_dispatch_modes() or is_jit_tracing()):
        try:
            device = a.get_device()
            allocate, launchers = _thread.scope.bound[options, dtype, device, a.shape, b.shape]
            if device == current_device() if out is None else not out.requires_grad:
                result = allocate() if out is None else out
                for launcher in launchers:
                    if launcher(result, *inputs):
                        if out is not None:
                            increment_version((out,))
                        return result
                del result
        except (AttributeError, KeyError, MemoryError, TypeError):
            pass  # The call is of a new kind, or what follows reports the fault properly.

    shape = check_result(a, b, a_rows, out, dtype, options)
    traced = is_traced()
    if out is not None and not traced and (not batch_invariant or _is_aligned(out)):
        result = out
    else:
        result = a.new_empty(shape, dtype=dtype)
        if out is not None and offsets is not None:
            result.copy_(out)  # Rows in no group keep their values.
    call = convert_scales(Call(options, result, *inputs), traced)
    if traced:
        _traced_launch(*call)  # type: ignore[arg-type]
    else:
        _launch(call)
    if out is None:
        return result
    if result is out:
        increment_version((out,))
    else:
        out.copy_(result)
    return out


def _is_aligned(out: Tensor) -> bool:
    """Only the portable kernel writes rows that are not, and its bits are not the others'."""
    return out.data_ptr() % 16 == 0 and all(stride % 8 == 0 for stride in out.stride()[:-1])


@custom_op("gemm", mutates=("out",))
def _traced_launch(
    options: str,
    out: Tensor,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    alpha: Tensor | None,
    bias: Tensor | None,
    offsets: Tensor | None,
    alpha2: Tensor | None,
    row_scales: Tensor | None,
    column_scales: Tensor | None,
    a_rows: Tensor | None,
) -> None:
    check_on_gpu("a", a)
    inputs = a, b, a_scale, b_scale, alpha, bias, offsets, alpha2, row_scales, column_scales, a_rows
    _launch(Call(options + " pooled_workspace", out, *inputs))


def _launch(call: Call) -> None:
    """Launches the tactic that calls of this kind have had, or else chooses and binds one."""
    scope = _thread.scope
    key = call.options, call.out.dtype, call.a.get_device(), call.a.shape, call.b.shape
    _, launchers = scope.bound.get(key, (None, ()))
    if any(launch(launcher, call) for launcher in launchers):
        return

    with torch.cuda.device(call.a.device):
        catalog = catalog_of(call.a.device)
        offer = _choose(scope, catalog, call)
        if offer is None:
            return
        if scope.records is not None:
            offered = {each.tactic.name: each.workspace_bytes for each in catalog.offers(call)}
            scope.records.append(Record(offer.tactic.name, offered))
        new = offer.tactic.bind(*(call if scope.pdl else call.with_flag("no_pdl")).with_names())
        launch(new, call)
        # A capture can neither check nor time kernels, so its choice must not outlive it.
        if scope.records is not None or torch.cuda.is_current_stream_capturing():
            return

    if len(scope.bound) >= _MAX_KEYS:
        scope.bound.clear()
    kept = (new, *launchers)[:_MAX_KINDS_PER_KEY]
    scope.bound[key] = allocator(call.out.shape, call.out.dtype), kept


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


def current_scope() -> Scope:
    return _thread.scope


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
