"""A checkpoint's `quantization_config`: whether it can run here, and how it treats tokens.

Which layers are quantized, and in which format, is read from their tensors instead. Each writer
matches its list of ignored layers in another way, and the tensors cannot be out of date.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flashinfer_gemm.checkpoints.errors import CheckpointError, naming
from flashinfer_gemm.nn.formats import BLOCK_FP8_ROWS, Tokens

METHODS = ("modelopt", "compressed-tensors", "fp8", "mxfp4", "flashinfer_gemm")

Config = Mapping[str, Any]

_MODELOPT_TOKENS: dict[str, Tokens] = {
    "FP8": "fp8_tensor",
    "FP8_PB_WO": "16bit",
    "FP8_PER_CHANNEL_PER_TOKEN": "fp8_token",
    "MXFP4": "mxfp4",
    "MXFP8": "mxfp8",
    "NVFP4": "nvfp4",
    "W4A16_MXFP4": "16bit",
    "W4A16_NVFP4": "16bit",
    "W4A8_MXFP4_FP8": "fp8_token",
}

# compressed-tensors describes floats by their bits, their strategy and the size of a group.
_Floats = tuple[int, str, int | None]
_WEIGHTS: tuple[_Floats, ...] = (
    (4, "tensor_group", 16),
    (4, "group", 32),
    (8, "tensor", None),
    (8, "channel", None),
    (8, "block", None),
    (8, "group", 32),
    (8, "group", 128),
)
_TOKENS: dict[_Floats, Tokens] = {
    (4, "tensor_group", 16): "nvfp4",
    (4, "group", 32): "mxfp4",
    (8, "tensor", None): "fp8_tensor",
    (8, "token", None): "fp8_token",
    (8, "group", 32): "mxfp8",
    (8, "group", 128): "fp8_group",
}


@dataclass(frozen=True)
class Scheme:
    """The tokens of the layers that are named, of those that match a pattern, and of the rest."""

    default: Tokens = "16bit"
    named: Mapping[str, Tokens] = field(default_factory=dict)
    patterns: Mapping[re.Pattern[str], Tokens] = field(default_factory=dict)

    def tokens(self, key: str) -> Tokens:
        """Returns the scheme for the layer that has a tensor of this name in the checkpoint."""
        layer = key.rpartition(".")[0]
        matches = (each for pattern, each in self.patterns.items() if pattern.match(layer))
        return self.named.get(layer) or next(matches, self.default)


def _unsupported(what: str, instead: str) -> CheckpointError:
    return CheckpointError(f"{what} is not supported; flashinfer_gemm takes {instead}")


def _check_block(block: object) -> None:
    if block not in (None, [BLOCK_FP8_ROWS] * 2, (BLOCK_FP8_ROWS,) * 2, "128x128"):
        raise _unsupported(f"FP8 in blocks of {block}", "blocks of [128, 128]")


def _modelopt_tokens(algorithm: object) -> Tokens:
    if str(algorithm).upper() not in _MODELOPT_TOKENS:
        raise _unsupported(f"ModelOpt's {algorithm}", ", ".join(_MODELOPT_TOKENS))
    return _MODELOPT_TOKENS[str(algorithm).upper()]


def _modelopt(config: Config) -> Scheme:
    config = config.get("quantization", config)  # As hf_quant_config.json has it.
    algorithm = config.get("quant_algo")
    if algorithm is None:
        return Scheme()
    if algorithm != "MIXED_PRECISION":
        return Scheme(_modelopt_tokens(algorithm))
    layers = config.get("quantized_layers", {})
    return Scheme(named={name: _modelopt_tokens(it["quant_algo"]) for name, it in layers.items()})


def _floats(arguments: Config) -> _Floats | None:
    if arguments.get("type") != "float" or not arguments.get("symmetric", True):
        return None
    strategy = arguments.get("strategy") or "tensor"
    return arguments["num_bits"], strategy, arguments["group_size"] if "group" in strategy else None


def _compressed_tensors(config: Config) -> Scheme:
    if config.get("transform_config"):
        raise _unsupported("a transform_config", "weights that need no rotation of the tokens")
    if (sparsity := (config.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        raise _unsupported(f"the sparse format {sparsity}", "dense weights")
    targets: dict[str, Tokens] = {}
    for group in (config.get("config_groups") or {}).values():
        if weights := group.get("weights"):
            if _floats(weights) not in _WEIGHTS:
                fields = ("type", "num_bits", "strategy", "group_size", "symmetric")
                described = ", ".join(f"{name}={weights.get(name)}" for name in fields)
                raise _unsupported(f"a weight of {described}", "symmetric FP4 and FP8")
            _check_block(weights.get("block_structure"))
        # Tokens are more exact in 16 bits than in any scheme that is lacking here.
        floats = _floats(group.get("input_activations") or {})
        targets |= dict.fromkeys(group["targets"], (floats and _TOKENS.get(floats)) or "16bit")
    patterns = {re.compile(name[3:]): each for name, each in targets.items() if name[:3] == "re:"}
    return Scheme(targets.get("Linear", "16bit"), targets, patterns)


def _fp8(config: Config) -> Scheme:
    if config.get("fmt", "e4m3") != "e4m3":
        raise _unsupported(f"FP8 as {config['fmt']}", "e4m3")
    _check_block(config.get("weight_block_size"))
    if config.get("weight_block_size"):
        return Scheme("fp8_group")
    return Scheme("fp8_tensor" if config.get("activation_scheme") == "static" else "fp8_token")


def read_scheme(config: Config) -> Scheme:
    """Takes config.json's ``quantization_config``, or all of ModelOpt's hf_quant_config.json."""
    with naming("quantization_config", AttributeError, KeyError, TypeError, re.error):
        method = config.get("quant_method")
        if "quantization" in config or str(method).startswith("modelopt"):
            return _modelopt(config)
        if method in ("compressed-tensors", "compressed_tensors"):
            return _compressed_tensors(config)
        if method == "fp8":
            return _fp8(config)
        if method in ("mxfp4", "gpt_oss_mxfp4"):  # vLLM writes the second over the first.
            return Scheme()
        if method == "flashinfer_gemm":  # What `quantize_model` leaves.
            return Scheme(config["tokens"])
        raise _unsupported(f"the method {method}", ", ".join(METHODS))
