"""FP4 and FP8 GEMMs and quantizers for NVIDIA GPUs, with FlashInfer's API."""

if __name__ == "flashinfer":  # A checkout is on the path, and Python went by this folder's name.
    from .alias import bind

    bind()
else:
    from flashinfer_gemm import quantization
    from flashinfer_gemm.autotuner import autotune
    from flashinfer_gemm.gemm import (
        bmm_fp8,
        bmm_mxfp8,
        mm_bf16_fp4,
        mm_bf16_fp8,
        mm_bf16_fp8_workspace_bytes,
        mm_fp4,
        mm_fp8,
        mm_fp16_fp8,
        mm_fp16_fp8_workspace_bytes,
        mm_mxfp8,
        mm_mxfp8_mxfp4,
        prepare_bf16_fp4_weights,
        prepare_low_latency_gemm_weights,
    )
    from flashinfer_gemm.grouped_mm import grouped_mm_fp4, grouped_mm_fp8, grouped_mm_mxfp8
    from flashinfer_gemm.moe import QuantizedExperts, expert_layer
    from flashinfer_gemm.nn import QuantizedLinear, QuantizedWeight, linear, quantize_model
    from flashinfer_gemm.quantization import *  # noqa: F403
    from flashinfer_gemm.version import __version__

    __all__ = [
        "QuantizedExperts",
        "QuantizedLinear",
        "QuantizedWeight",
        "__version__",
        "autotune",
        "bmm_fp8",
        "bmm_mxfp8",
        "expert_layer",
        "grouped_mm_fp4",
        "grouped_mm_fp8",
        "grouped_mm_mxfp8",
        "linear",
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
        "quantize_model",
    ]
    __all__ += quantization.__all__
