"""A vLLM plugin, which adds the choice ``--quantization flashinfer_gemm`` and changes no other."""

NAME = "flashinfer_gemm"


def register() -> None:
    """vLLM calls this in each of its processes, through the entry point in pyproject.toml."""
    from vllm.model_executor.layers.quantization import register_quantization_config

    from flashinfer_gemm.integrations.vllm.config import FlashInferGemmConfig

    register_quantization_config(NAME)(FlashInferGemmConfig)
