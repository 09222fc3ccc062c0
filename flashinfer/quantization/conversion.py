"""Decides whether a device converts to E2M1 with Blackwell's instruction, which is untried."""

import warnings

import torch

from flashinfer_gemm import arch, env
from flashinfer_gemm.quantization.options import HARDWARE_E2M1, MXFP4, bind_arguments
from flashinfer_gemm.runtime import ModuleFunction, gpu_of
from flashinfer_gemm.tllm_enums import SfLayout

_FIRST_GPU = arch.Gpu(10, 0)


class HardwareConversion(dict[int, bool]):
    """For each device, whether the instruction gives the bytes that the software does."""

    def __init__(self, bind: ModuleFunction) -> None:
        super().__init__()
        self._bind = bind

    def __missing__(self, device: int) -> bool:
        if gpu_of(device) < _FIRST_GPU or env.flag("FLASHINFER_DISABLE_UNTRIED_KERNELS"):
            return self.setdefault(device, False)
        with torch.cuda.device(device):
            if torch.cuda.is_current_stream_capturing():
                return False  # The comparison has to wait for the GPU.
        self[device] = torch.equal(self._convert(device, HARDWARE_E2M1), self._convert(device, 0))
        if not self[device]:
            warnings.warn(
                f"the hardware's FP4 conversion is set aside on cuda:{device}, since it differs "
                "from the software's. Please report this, with `flashinfer-gemm show-config`",
                RuntimeWarning,
                stacklevel=2,
            )
        return self[device]

    def _convert(self, device: int, options: int) -> torch.Tensor:
        # Eighths from -6 to 6 hit every code and every tie, and each in every position of a word.
        x = (torch.arange(97 * 32, device=device) % 97 / 8 - 6).to(torch.bfloat16).view(97, 32)
        values, scales = (x.new_zeros(97, cols, dtype=torch.uint8) for cols in (16, 1))
        settings = bind_arguments(options | MXFP4 | SfLayout.layout_linear)
        self._bind[device](*settings)(x, None, values, scales)
        return values
