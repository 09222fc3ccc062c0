"""FP4 and FP8 GEMMs and quantizers for NVIDIA GPUs, with FlashInfer's API."""

from flashinfer import quantization
from flashinfer.autotuner import autotune
from flashinfer.gemm import (
    bmm_fp8,
    mm_bf16_fp4,
    mm_fp4,
    mm_fp8,
    mm_mxfp8,
    prepare_bf16_fp4_weights,
    prepare_low_latency_gemm_weights,
)
from flashinfer.quantization import *  # noqa: F403
from flashinfer.version import __version__

__all__ = [
    "__version__",
    "autotune",
    "bmm_fp8",
    "mm_bf16_fp4",
    "mm_fp4",
    "mm_fp8",
    "mm_mxfp8",
    "prepare_bf16_fp4_weights",
    "prepare_low_latency_gemm_weights",
]
__all__ += quantization.__all__
