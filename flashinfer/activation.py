"""FlashInfer's import path for a quantizer with a fused activation."""

from flashinfer_gemm.quantization import silu_and_mul_scaled_nvfp4_experts_quantize

__all__ = ["silu_and_mul_scaled_nvfp4_experts_quantize"]
