"""Tells vLLM which of a model's layers the checkpoint has quantized."""

from typing import Any

import torch
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig
from vllm.transformers_utils.config import get_safetensors_params_metadata

from flashinfer_gemm.checkpoints import CheckpointError, files, layers
from flashinfer_gemm.checkpoints.errors import naming
from flashinfer_gemm.checkpoints.scheme import Scheme, read_scheme
from flashinfer_gemm.integrations.vllm import NAME
from flashinfer_gemm.nn.formats import Tokens

# Some models join these without saying so in their packed_modules_mapping.
_USUAL_PARTS = {
    "qkv_proj": ["q_proj", "k_proj", "v_proj"],
    "gate_up_proj": ["gate_proj", "up_proj"],
}

# Each tensor's dtype and shape. vLLM pickles these for its workers, so they are not tensors.
_Headers = dict[str, tuple[str, list[int]]]


def _outlines(headers: _Headers) -> dict[str, torch.Tensor]:
    return {key: files.outline(key, *header) for key, header in headers.items()}


class FlashInferGemmConfig(QuantizationConfig):
    def __init__(self, scheme: Scheme | None = None) -> None:
        super().__init__()
        self.scheme = scheme or Scheme()
        self.layers: dict[str, tuple[_Headers, Tokens]] = {}

    def get_name(self) -> str:
        return NAME

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16]

    @classmethod
    def get_min_capability(cls) -> int:
        return 80

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []  # vLLM reads ModelOpt's own file by itself.

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FlashInferGemmConfig":
        return cls(read_scheme(config))

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        return NAME if user_quant == NAME else None

    def maybe_update_config(
        self, model_name: str, hf_config: Any = None, revision: str | None = None
    ) -> None:
        with naming(model_name):
            metadata = get_safetensors_params_metadata(model_name, revision=revision)
        metadata.pop("__metadata__", None)
        headers = {key: (entry["dtype"], entry["shape"]) for key, entry in metadata.items()}
        for name, members in layers.find_layers(_outlines(headers)).items():
            own = {member: headers[f"{name}.{member}"] for member in members}
            self.layers[name] = own, self.scheme.tokens(f"{name}.{min(members)}")
        if not self.layers:
            raise CheckpointError(f"{model_name} has no safetensors file with a quantized layer")

    def apply_vllm_mapper(self, hf_to_vllm_mapper: Any) -> None:
        """Adds vLLM's names. The old ones stay, as each part of a model brings its own mapper."""
        keys = {f"{name}.weight": layer for name, layer in self.layers.items()}
        for key, layer in hf_to_vllm_mapper.apply_dict(keys).items():
            self.layers[key.rpartition(".")[0]] = layer

    def _parts(self, prefix: str) -> list[tuple[layers.Tensors, Tokens]]:
        """Returns the stored layers that make one of vLLM's, or none if it is not quantized."""
        last = prefix.rpartition(".")[2]
        parts = (_USUAL_PARTS | self.packed_modules_mapping).get(last, [last])
        names = (
            [prefix] if prefix in self.layers else [prefix.removesuffix(last) + p for p in parts]
        )
        found = [self.layers[name] for name in names if name in self.layers]
        if 0 < len(found) < len(names):
            raise ValueError(f"vLLM joins {', '.join(parts)}, of which only some are quantized")
        return [(_outlines(headers), tokens) for headers, tokens in found]

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        # These load much of vLLM, which the plugin must not do in a process that never uses it.
        from vllm.model_executor.layers.attention import Attention, MLAAttention
        from vllm.model_executor.layers.fused_moe import RoutedExperts
        from vllm.model_executor.layers.linear import LinearBase
        from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod
        from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

        from flashinfer_gemm.integrations.vllm.experts import ExpertsMethod
        from flashinfer_gemm.integrations.vllm.linear import LinearMethod, SixteenBitMethod

        if isinstance(layer, (Attention, MLAAttention)):
            return BaseKVCacheMethod(self)
        with naming(prefix):
            parts = self._parts(prefix)
            if not parts:
                return SixteenBitMethod(prefix) if isinstance(layer, LinearBase) else None
            if isinstance(layer, (LinearBase, ParallelLMHead)):
                return LinearMethod(prefix, parts)
            if isinstance(layer, RoutedExperts):
                return ExpertsMethod(layer, *parts[0])
            raise ValueError(f"a quantized {type(layer).__name__} is not supported")
