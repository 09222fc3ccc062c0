"""What an operator needs to reach its kernels: the module for a device, and PyTorch's tracers."""

from flashinfer_gemm.runtime.custom_op import custom_op, is_traced
from flashinfer_gemm.runtime.dispatch import ModuleFunction, gpu_of
from flashinfer_gemm.runtime.loader import Choice, Loader, default_loader

__all__ = [
    "Choice",
    "Loader",
    "ModuleFunction",
    "custom_op",
    "default_loader",
    "gpu_of",
    "is_traced",
]
