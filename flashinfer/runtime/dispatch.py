"""From a tensor's device to the compiled function that serves it."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from flashinfer_gemm import arch
from flashinfer_gemm.runtime.loader import default_loader


@functools.cache
def gpu_of(device: int) -> arch.Gpu:
    """Returns the compute capability of a CUDA device."""
    return arch.Gpu(*torch.cuda.get_device_capability(device))


class ModuleFunction(dict[int, Callable[..., Any]]):
    """A module's exported function for each device: ``function[tensor.get_device()](...)``.

    The first call on a device chooses and loads the module; later ones cost a dict lookup.
    """

    def __init__(self, module: str, name: str) -> None:
        super().__init__()
        self.module = module
        self.name = name

    def __missing__(self, device: int) -> Callable[..., Any]:
        if device < 0:
            raise ValueError(f"{self.name} needs CUDA tensors")
        self[device] = default_loader().load(self.module, gpu_of(device)).get_function(self.name)
        return self[device]
