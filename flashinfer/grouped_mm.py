"""The grouped GEMMs, under the import path that FlashInfer gives them."""

from flashinfer_gemm.gemm.grouped import grouped_mm_fp4, grouped_mm_fp8, grouped_mm_mxfp8

__all__ = ["grouped_mm_fp4", "grouped_mm_fp8", "grouped_mm_mxfp8"]
