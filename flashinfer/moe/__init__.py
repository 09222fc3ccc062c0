"""The expert layer of a mixture of experts, over quantized weights."""

from flashinfer_gemm.moe.activation import GPT_OSS, SILU, Activation
from flashinfer_gemm.moe.functional import expert_layer
from flashinfer_gemm.moe.module import QuantizedExperts

__all__ = ["GPT_OSS", "SILU", "Activation", "QuantizedExperts", "expert_layer"]
