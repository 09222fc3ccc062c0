"""The import path that FlashInfer gives the preparation of ``mm_fp8``'s weights."""

from flashinfer_gemm.gemm.weights import prepare_low_latency_gemm_weights

__all__ = ["prepare_low_latency_gemm_weights"]
