"""FP8 and FP4 matrix products."""

from flashinfer_gemm.gemm.block_scaled import mm_fp4, mm_mxfp8
from flashinfer_gemm.gemm.dispatch import disable_pdl, force_tactic, record_tactics
from flashinfer_gemm.gemm.fp8 import bmm_fp8, gemm_fp8_nt_groupwise, mm_fp8
from flashinfer_gemm.gemm.weight_only import mm_bf16_fp4
from flashinfer_gemm.gemm.weights import prepare_bf16_fp4_weights, prepare_low_latency_gemm_weights

__all__ = [
    "bmm_fp8",
    "disable_pdl",
    "force_tactic",
    "gemm_fp8_nt_groupwise",
    "mm_bf16_fp4",
    "mm_fp4",
    "mm_fp8",
    "mm_mxfp8",
    "prepare_bf16_fp4_weights",
    "prepare_low_latency_gemm_weights",
    "record_tactics",
]
