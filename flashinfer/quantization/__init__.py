"""Quantizers to NVFP4, MXFP4 and MXFP8, their inverses, and the layouts of their scales."""

from flashinfer_gemm.quantization.dequantization import (
    e2m1_and_ufp8sf_scale_to_float,
    mxfp4_dequantize,
)
from flashinfer_gemm.quantization.fp4 import fp4_quantize, mxfp4_quantize, nvfp4_quantize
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
    "mxfp4_dequantize",
    "mxfp4_quantize",
    "mxfp8_quantize",
    "nvfp4_block_scale_interleave",
    "nvfp4_quantize",
    "shuffle_matrix_a",
    "shuffle_matrix_sf_a",
]
