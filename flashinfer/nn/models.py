"""Quantizes the linear layers of a whole model."""

import fnmatch
import warnings
from collections.abc import Iterable

import torch

from flashinfer_gemm.nn import formats, quantizing
from flashinfer_gemm.nn.formats import Format, Policy, Tokens
from flashinfer_gemm.nn.fusing import Model, fuse
from flashinfer_gemm.nn.module import QuantizedLinear
from flashinfer_gemm.nn.weight import Device

# The output layer and the routers of experts, whose errors go straight into a choice.
SENSITIVE = ("lm_head", "embed_out", "gate", "router", "shared_expert_gate")


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")


def _chosen(model: torch.nn.Module, format: Format, ignore: Iterable[str] | None) -> list[str]:
    """Returns the names of the layers to quantize, once each is known to be fit for it."""
    modules = dict(model.named_modules(remove_duplicate=False))
    patterns = SENSITIVE if ignore is None else [ignore] if isinstance(ignore, str) else [*ignore]
    for pattern in () if ignore is None else patterns:
        if not any(_matches(name, pattern) for name in modules):
            raise ValueError(f"ignore has {pattern!r}, which matches no module of the model")
    # A subclass may compute something else, or have a parent that reads its weight.
    layers = {
        name: module
        for name, module in modules.items()
        if type(module) is torch.nn.Linear and not any(_matches(name, each) for each in patterns)
    }
    others = (module for name, module in modules.items() if name not in layers)
    tied = {parameter for module in others for parameter in module.parameters(recurse=False)}
    layers = {name: layer for name, layer in layers.items() if layer.weight not in tied}

    multiple = formats.TRAITS[format].k_multiple
    unfit = [name for name, layer in layers.items() if layer.in_features % multiple]
    names = [name for name in layers if name not in unfit]
    if not names:
        raise ValueError(f"the model has no nn.Linear that can be quantized to {format}")
    if len({layers[name].weight.is_meta for name in names}) > 1:
        raise ValueError("some weights are on the meta device, as offloaded ones are; load them")
    for name in names:
        quantizing.row_maxima(f"{name}.weight", layers[name].weight)
    if unfit:
        message = f"{len(unfit)} layers such as {unfit[0]} stay unquantized, since {format} needs"
        warnings.warn(f"{message} in_features to be a multiple of {multiple}", stacklevel=3)
    if experts := [n for n, p in model.named_parameters() if p.ndim == 3 and "experts" in n]:
        message = f"experts such as {experts[0]} stay unquantized, since they are not nn.Linear"
        warnings.warn(message, stacklevel=3)
    return names


def quantize_model(
    model: Model,
    format: Format,
    tokens: Tokens = "16bit",
    *,
    quantize_tokens: Policy = "auto",
    ignore: Iterable[str] | None = None,
    device: Device | None = None,
    fused: bool = True,
) -> Model:
    """Replaces a model's ``nn.Linear`` layers by quantized ones, in place, and returns the model.

    ``ignore`` holds names or shell patterns of modules to leave alone, in place of `SENSITIVE`.
    With ``device``, each layer is quantized there and the model ends up there.
    """
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.nn.Linear):
        raise ValueError("model must be a module that holds layers; quantize() takes one weight")
    formats.check_scheme(format, tokens, quantize_tokens)
    replaced: dict[int, QuantizedLinear] = {}
    names = _chosen(model, format, ignore)
    # Numbers, since a reference to each layer would keep all 16-bit weights until the end.
    identities = [id(model.get_submodule(name)) for name in names]
    for name, identity in zip(names, identities, strict=True):
        if identity not in replaced:
            layer = model.get_submodule(name)
            assert isinstance(layer, torch.nn.Linear)
            weight = layer.weight if device is None else layer.weight.detach().to(device)
            quantized = quantizing.quantize(weight, format, tokens, quantize_tokens)
            replaced[identity] = QuantizedLinear.from_weight(quantized, layer.bias)
            replaced[identity].train(layer.training)
        model.set_submodule(name, replaced[identity])
    if device is not None:
        model.to(device)
    return fuse(model) if fused else model
