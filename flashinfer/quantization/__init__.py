"""Quantizers to NVFP4, MXFP4, MXFP8 and FP8, their inverses, and the layouts of their scales."""

from flashinfer_gemm.quantization.batches import (
    mxfp8_grouped_quantize,
    nvfp4_batched_quantize,
    scaled_fp4_grouped_quantize,
    silu_and_mul_mxfp8_experts_quantize,
    silu_and_mul_scaled_nvfp4_experts_quantize,
)
from flashinfer_gemm.quantization.dequantization import (
    e2m1_and_ufp8sf_scale_to_float,
    mxfp4_dequantize,
    mxfp8_dequantize_host,
)
from flashinfer_gemm.quantization.fp4 import (
    fp4_quantize,
    mxfp4_quantize,
    nvfp4_quantize,
    silu_and_mul_nvfp4_quantize,
)
from flashinfer_gemm.quantization.fp8 import (
    fp8_quantize_per_group,
    fp8_quantize_per_tensor,
    fp8_quantize_per_token,
    per_token_group_quant_8bit,
)
from flashinfer_gemm.quantization.layouts import (
    block_scale_interleave,
    shuffle_matrix_a,
    shuffle_matrix_sf_a,
)
from flashinfer_gemm.quantization.mxfp8 import mxfp8_quantize
from flashinfer_gemm.tllm_enums import SfLayout

nvfp4_block_scale_interleave = block_scale_interleave

__all__ = [
    "SfLayout",
    "block_scale_interleave",
    "e2m1_and_ufp8sf_scale_to_float",
    "fp4_quantize",
    "fp8_quantize_per_group",
    "fp8_quantize_per_tensor",
    "fp8_quantize_per_token",
    "mxfp4_dequantize",
    "mxfp4_quantize",
    "mxfp8_dequantize_host",
    "mxfp8_grouped_quantize",
    "mxfp8_quantize",
    "nvfp4_batched_quantize",
    "nvfp4_block_scale_interleave",
    "nvfp4_quantize",
    "per_token_group_quant_8bit",
    "scaled_fp4_grouped_quantize",
    "shuffle_matrix_a",
    "shuffle_matrix_sf_a",
    "silu_and_mul_mxfp8_experts_quantize",
    "silu_and_mul_nvfp4_quantize",
    "silu_and_mul_scaled_nvfp4_experts_quantize",
]
