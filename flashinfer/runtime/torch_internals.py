"""Every private name of PyTorch that the package uses. Each saves an eager call host time.

Each also has a slower public substitute, which is used with a PyTorch that lacks the name.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

Allocator = Callable[[], torch.Tensor]


def _private(name: str, substitute: Callable[..., Any]) -> Any:
    try:
        return operator.attrgetter(name)(torch)
    except AttributeError:
        return substitute


def _empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")


_empty_strided_cuda = _private("_C._dynamo.guards._empty_strided_cuda", _empty_strided)

# The number of tracers and other modes that expect to see each operator. No public function tells,
# so the substitute sends every call through the dispatcher, where any such mode sees it.
count_dispatch_modes: Callable[[], int] = _private("_C._len_torch_dispatch_stack", lambda: 1)

is_jit_tracing: Callable[[], bool] = _private(
    "_C._is_tracing",
    torch.jit.is_tracing,  # type: ignore[attr-defined]
)

# `torch.cuda.current_device` for a process that has already used CUDA.
current_device: Callable[[], int] = _private("_C._cuda_getDevice", torch.cuda.current_device)

# Tells autograd that these tensors were overwritten.
increment_version: Callable[[Iterable[torch.Tensor]], None] = _private(
    "_C._increment_version", torch.autograd.graph.increment_version
)


def allocator(
    shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int] | None = None
) -> Allocator:
    """Returns what acts as ``torch.empty`` on the current GPU, at half its cost."""
    if strides is None:
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    return functools.partial(_empty_strided_cuda, tuple(shape), tuple(strides), dtype)
