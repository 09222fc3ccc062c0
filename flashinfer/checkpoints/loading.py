"""Loads a checkpoint into any module that has the checkpoint's names."""

import os
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import safe_open
from tqdm.auto import tqdm

from flashinfer_gemm.checkpoints import files, layers, replacing
from flashinfer_gemm.checkpoints.errors import CheckpointError
from flashinfer_gemm.checkpoints.scheme import Scheme, read_scheme
from flashinfer_gemm.nn import fuse
from flashinfer_gemm.nn.weight import Device


def _scheme_in(folder: Path) -> Scheme:
    config = files.read_json(folder / "config.json")
    for part in (config, config.get("text_config") or {}):
        if settings := part.get("quantization_config"):
            return read_scheme(settings)
    if (folder / files.MODELOPT_CONFIG).exists():
        return read_scheme(files.read_json(folder / files.MODELOPT_CONFIG))
    raise CheckpointError(f"{folder / 'config.json'} has no quantization_config")


def _destinations(model: torch.nn.Module, stored: list[str]) -> dict[str, list[str]]:
    """Returns the model's keys that each stored one fills, which are several for tied weights."""
    tied = defaultdict(list)
    for key, tensor in model.state_dict(keep_vars=True).items():
        tied[id(tensor)].append(key)
    present = set(stored)
    result: dict[str, list[str]] = {}
    for keys in tied.values():
        sources = [key for key in keys if key in present]
        if not sources:
            raise CheckpointError(f"{keys[0]} is missing from the checkpoint")
        result |= {key: [key] for key in sources}
        result[sources[0]] += [key for key in keys if key not in present]
    return result


def load_checkpoint(
    model: torch.nn.Module,
    folder: str | os.PathLike[str],
    device: Device = "cuda",
    *,
    progress: bool = True,
) -> list[str]:
    """Fills a model, whose parameters may be on the meta device, and moves it to ``device``.

    Layers that the checkpoint has quantized are replaced. Other tensors take the model's dtypes.
    Returns the names of the stored tensors that the model has no place for.
    """
    folder = Path(folder).expanduser()
    scheme, shards = _scheme_in(folder), files.shards(folder)
    outlines = files.read_outlines(shards)
    saved = model.state_dict()
    for name, buffer in model.named_buffers():
        if buffer.is_meta and name not in saved:
            raise CheckpointError(f"{name} is on the meta device, and no checkpoint holds it")

    originals = dict(model.named_modules(remove_duplicate=False))
    slots: dict[str, str] = {}
    try:
        for name, members in layers.find_layers(outlines).items():
            if name in originals:
                tokens = scheme.tokens(f"{name}.{min(members)}")
                slots |= replacing.hold(model, name, name, members, tokens)
        wanted = model.state_dict(keep_vars=True)
        replacing.check_shapes(outlines, wanted)
        destinations = _destinations(model, [slots.get(key, key) for key in outlines])
    except CheckpointError:
        for name in replacing.holders(model):
            model.set_submodule(name, originals[name])
        raise
    del originals, saved

    used = {key for key in outlines if slots.get(key, key) in destinations}
    size = sum(outlines[key].nbytes for key in used)
    with tqdm(desc="Loading", total=size, unit="B", unit_scale=True, disable=not progress) as bar:
        for shard in shards:
            with safe_open(shard, "pt") as file:
                for key in filter(used.__contains__, file.keys()):
                    targets = destinations[slots.get(key, key)]
                    old = wanted[targets[0]]
                    new = file.get_tensor(key).to(device, old.dtype, copy=True)
                    if isinstance(old, torch.nn.Parameter):
                        new = torch.nn.Parameter(new, old.requires_grad)
                    for path, _, name in (target.rpartition(".") for target in targets):
                        setattr(model.get_submodule(path), name, new)
                    bar.update(outlines[key].nbytes)
    for name in replacing.holders(model):
        replacing.finish(model, name)
    fuse(model.to(device))
    return sorted(outlines.keys() - used)
