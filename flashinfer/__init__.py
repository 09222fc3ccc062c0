"""FP4 and FP8 GEMMs and quantizers for NVIDIA GPUs, with FlashInfer's API."""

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
from flashinfer.quantization import (
    SfLayout,
    block_scale_interleave,
    e2m1_and_ufp8sf_scale_to_float,
    fp4_quantize,
    mxfp4_dequantize,
    mxfp4_quantize,
    mxfp8_quantize,
    nvfp4_block_scale_interleave,
    nvfp4_quantize,
    shuffle_matrix_a,
    shuffle_matrix_sf_a,
)
from flashinfer.version import __version__

__all__ = [
    "SfLayout",
    "__version__",
    "autotune",
    "block_scale_interleave",
    "bmm_fp8",
    "e2m1_and_ufp8sf_scale_to_float",
    "fp4_quantize",
    "mm_bf16_fp4",
    "mm_fp4",
    "mm_fp8",
    "mm_mxfp8",
    "mxfp4_dequantize",
    "mxfp4_quantize",
    "mxfp8_quantize",
    "nvfp4_block_scale_interleave",
    "nvfp4_quantize",
    "prepare_bf16_fp4_weights",
    "prepare_low_latency_gemm_weights",
    "shuffle_matrix_a",
    "shuffle_matrix_sf_a",
]
