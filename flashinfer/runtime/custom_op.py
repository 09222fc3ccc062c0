"""Makes a launch visible to ``torch.compile``, export and tracing without taxing eager calls."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.compiler import is_compiling

from flashinfer_gemm.runtime.torch_internals import count_dispatch_modes, is_jit_tracing

Launch = TypeVar("Launch", bound=Callable[..., None])

_LIBRARY = torch.library.Library("flashinfer_gemm", "FRAGMENT")


def is_traced() -> bool:
    """Returns whether a compiler, a tracer or a dispatch mode expects to see this call."""
    return is_compiling() or count_dispatch_modes() > 0 or is_jit_tracing()


def custom_op(name: str, *, mutates: tuple[str, ...]) -> Callable[[Launch], Launch]:
    """Registers a function as the operator ``flashinfer_gemm::<name>``.

    The function writes into the tensors named by ``mutates``, returns nothing, and takes positional
    arguments whose annotations give its schema. Its caller allocates the outputs, so a tracer
    learns their shapes from ordinary PyTorch code. Only traced calls go through the dispatcher,
    which costs more than the launch itself.

    A traced call must be given new tensors to write into. ``torch.compile`` can lose the offset of
    a view that an operator writes to, so a result reaches a caller's tensor by ``copy_``.
    """

    def register(launch: Launch) -> Launch:
        schema = torch.library.infer_schema(launch, mutates_args=mutates)
        _LIBRARY.define(name + schema, tags=(torch.Tag.needs_exact_strides,))
        _LIBRARY.impl(name, launch, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, lambda *args: None, "Meta")
        operator = getattr(torch.ops.flashinfer_gemm, name).default

        @functools.wraps(launch)
        def call(*args: Any) -> None:
            if is_traced():
                operator(*args)
            else:
                launch(*args)

        return cast(Launch, call)

    return register
