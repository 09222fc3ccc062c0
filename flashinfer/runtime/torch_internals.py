"""Every private name of PyTorch that the package uses. Each saves an eager call host time.

They are the same from PyTorch 2.10 to 2.16, whose own compiled code and guards rest on them.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]

Allocator = Callable[[], torch.Tensor]

# The number of tracers and other modes that expect to see each operator.
count_dispatch_modes = torch._C._len_torch_dispatch_stack

# `torch.cuda.current_device` for a process that has already used CUDA. A CPU build lacks it.
current_device: Callable[[], int] = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)


def allocator(shape: Sequence[int], dtype: torch.dtype) -> Allocator:
    """Returns what acts as ``torch.empty`` on the current GPU, at half its cost."""
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return functools.partial(_empty_strided_cuda, tuple(shape), strides, dtype)
