"""Brings NVFP4's global scale, however it was given, into a form that the kernels read."""

import torch
from torch import Tensor

from flashinfer_gemm.runtime import is_traced

GlobalScale = Tensor | float | None


def _varies(number: float) -> bool:
    """Tells whether a tracer stands for many numbers with this one."""
    from torch.fx.experimental.symbolic_shapes import has_static_value  # It imports SymPy.

    return not has_static_value(number)


def _as_tensor(name: str, given: object) -> Tensor:
    try:
        tensor = given if isinstance(given, Tensor) else torch.as_tensor(given)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a number or a tensor, not {given!r}") from error
    if tensor.dtype == torch.bool or tensor.is_complex():
        raise ValueError(f"{name} must hold real numbers, not {tensor.dtype}")
    return tensor.detach()


def for_kernel(name: str, given: GlobalScale, device: torch.device) -> tuple[Tensor | None, float]:
    """Returns contiguous float32 on the device, or else None and the number to use."""
    if given is None:
        return None, 1.0
    if isinstance(given, (float, int, torch.SymFloat, torch.SymInt)):
        # An operator's float argument is compiled in, but a factor of a tensor stays a variable.
        if is_traced() and _varies(given):
            return torch.ones((), dtype=torch.float32, device=device) * given, 1.0
        return None, float(given)
    tensor = _as_tensor(name, given)
    if tensor.is_cpu and not is_traced() and tensor.numel() == 1:
        return None, float(tensor)  # A copy to the GPU would wait for it, and end a capture.
    return tensor.to(device, torch.float32).contiguous(), 1.0
