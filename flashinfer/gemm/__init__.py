"""FP8 and FP4 matrix products."""

from flashinfer_gemm.gemm.block_scaled import bmm_mxfp8, mm_fp4, mm_mxfp8, mm_mxfp8_mxfp4
from flashinfer_gemm.gemm.dispatch import disable_pdl, force_tactic, record_tactics
from flashinfer_gemm.gemm.fp8 import (
    bmm_fp8,
    fp8_blockscale_gemm_sm90,
    gemm_fp8_nt_blockscaled,
    gemm_fp8_nt_groupwise,
    mm_fp8,
)
from flashinfer_gemm.gemm.grouped import (
    group_gemm_fp8_nt_groupwise,
    group_gemm_mxfp4_nt_groupwise,
    group_gemm_mxfp8_mxfp4_nt_groupwise,
    group_gemm_nvfp4_nt_groupwise,
)
from flashinfer_gemm.gemm.weight_only import (
    mm_bf16_fp4,
    mm_bf16_fp8,
    mm_bf16_fp8_workspace_bytes,
    mm_fp16_fp8,
    mm_fp16_fp8_workspace_bytes,
)
from flashinfer_gemm.gemm.weights import prepare_bf16_fp4_weights, prepare_low_latency_gemm_weights

__all__ = [
    "bmm_fp8",
    "bmm_mxfp8",
    "disable_pdl",
    "force_tactic",
    "fp8_blockscale_gemm_sm90",
    "gemm_fp8_nt_blockscaled",
    "gemm_fp8_nt_groupwise",
    "group_gemm_fp8_nt_groupwise",
    "group_gemm_mxfp4_nt_groupwise",
    "group_gemm_mxfp8_mxfp4_nt_groupwise",
    "group_gemm_nvfp4_nt_groupwise",
    "mm_bf16_fp4",
    "mm_bf16_fp8",
    "mm_bf16_fp8_workspace_bytes",
    "mm_fp4",
    "mm_fp8",
    "mm_fp16_fp8",
    "mm_fp16_fp8_workspace_bytes",
    "mm_mxfp8",
    "mm_mxfp8_mxfp4",
    "prepare_bf16_fp4_weights",
    "prepare_low_latency_gemm_weights",
    "record_tactics",
]
