"""A checkpoint's files, and what their headers say."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from flashinfer_gemm.checkpoints.errors import CheckpointError, naming

# Older versions of ModelOpt write this in place of a quantization_config.
MODELOPT_CONFIG = "hf_quant_config.json"

_INDEX = "model.safetensors.index.json"
_DTYPES = {
    "BF16": torch.bfloat16,
    "BOOL": torch.bool,
    "F16": torch.float16,
    "F32": torch.float32,
    "F64": torch.float64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E8M0": torch.float8_e8m0fnu,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
    "U8": torch.uint8,
}


def outline(key: str, dtype: str, shape: list[int]) -> Tensor:
    """Returns a meta tensor for an entry of a safetensors header."""
    if dtype not in _DTYPES:
        raise CheckpointError(f"{key} has the type {dtype}, which is not supported")
    return torch.empty(shape, dtype=_DTYPES[dtype], device="meta")


def read_json(path: Path) -> dict[str, Any]:
    with naming(path, OSError):
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(content, dict):
            raise ValueError("the file must hold a JSON object")
    return content


def _index(folder: Path) -> dict[str, str]:
    """Returns the file of each tensor, or nothing if the checkpoint is not sharded."""
    if not (folder / _INDEX).exists():
        return {}
    files = read_json(folder / _INDEX).get("weight_map")
    if not isinstance(files, dict) or not all(isinstance(name, str) for name in files.values()):
        raise CheckpointError(f"{folder / _INDEX}: weight_map must give each tensor's file")
    return files


def shards(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(set(_index(folder).values())) or ["model.safetensors"]]


def read_outlines(files: Iterable[Path]) -> dict[str, Tensor]:
    """Returns a meta tensor for each tensor, once the files are known to be whole."""
    outlines: dict[str, Tensor] = {}
    for index, path in enumerate(files):
        if not index:
            listed = _index(path.parent)
        with naming(path, OSError, SafetensorError), safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                entry = file.get_slice(key)
                outlines[key] = outline(key, entry.get_dtype(), entry.get_shape())
            for key, name in listed.items():
                if name == path.name and key not in outlines:
                    raise ValueError(f"{key} is missing, though {_INDEX} lists it")
    return outlines
