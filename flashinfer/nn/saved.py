"""One layer's tensors, under the names that ModelOpt, compressed-tensors and DeepSeek give them."""

import dataclasses
from collections.abc import Mapping

import torch
from torch import Tensor

from flashinfer_gemm.nn import checks
from flashinfer_gemm.nn.formats import E4M3, STATIC_TOKENS, TRAITS, Format, Policy, Tokens
from flashinfer_gemm.nn.weight import QuantizedWeight, assemble
from flashinfer_gemm.quantization.arguments import check_tensor

# The names that each field of a weight can have. The first is used if no checkpoint gave another.
_VALUES = {"values": ("weight", "weight_packed")}
_MX = {**_VALUES, "block_scales": ("weight_scale",)}
_NAMES: dict[Format, dict[str, tuple[str, ...]]] = {
    "nvfp4": {
        **_MX,
        "scale": ("weight_scale_2", "weight_global_scale"),
        "token_scale": ("input_scale", "input_global_scale"),
    },
    "mxfp4": {**_MX, "token_scale": ("input_scale",)},
    "mxfp8": _MX,
    "fp8": {**_VALUES, "scale": ("weight_scale",), "token_scale": ("input_scale",)},
    "block_fp8": {**_VALUES, "block_scales": ("weight_scale_inv", "weight_scale")},
}
_DIVISORS = ("weight_global_scale", "input_global_scale")
_INPUT_SCALES = _NAMES["nvfp4"]["token_scale"]

KNOWN_NAMES = frozenset(n for fields in _NAMES.values() for names in fields.values() for n in names)


def _format_of(tensors: Mapping[str, Tensor]) -> Format:
    name = "weight_packed" if "weight_packed" in tensors else "weight"
    values, scales = tensors.get(name), tensors.get("weight_scale")
    if values is None:
        raise ValueError("weight is missing")
    is_mx = scales is not None and scales.dtype in (torch.uint8, torch.float8_e8m0fnu)
    if values.dtype in (torch.uint8, torch.float4_e2m1fn_x2):
        has_global_scale = any(each in tensors for each in _NAMES["nvfp4"]["scale"])
        return "mxfp4" if is_mx and not has_global_scale else "nvfp4"
    if values.dtype != E4M3:
        raise ValueError(f"{name} is {values.dtype}, which is neither packed FP4 nor {E4M3}")
    if "weight_scale_inv" in tensors or (scales is not None and scales.ndim == values.ndim + 2):
        return "block_fp8"
    if is_mx:
        return "mxfp8"
    # A scale for the tensor or for each row has no more than one column.
    if scales is None or scales.ndim < values.ndim or scales.numel() == 1:
        return "fp8"
    per_row = scales.shape[-1] == 1 and scales.shape[-2] in (1, values.shape[-2])
    return "fp8" if per_row else "block_fp8"


def _names_in(tensors: Mapping[str, Tensor], format: Format) -> dict[str, str]:
    """Returns the name of each field, once every tensor is known to be one."""
    names = {}
    for field, candidates in _NAMES[format].items():
        if found := [name for name in candidates if name in tensors]:
            names[field] = found[0]
        elif field != "token_scale":
            raise ValueError(f"{' or '.join(candidates)} is missing from a {format} weight")
    if extra := sorted(tensors.keys() - names.values()):
        raise ValueError(f"{', '.join(extra)} has no meaning beside {', '.join(names.values())}")
    return names


def read_weight(
    tensors: Mapping[str, Tensor], tokens: Tokens | None = None, quantize_tokens: Policy = "auto"
) -> QuantizedWeight:
    """Makes a weight of one layer's tensors, whose names and dtypes tell what each one means.

    Without ``tokens``, the scheme is the static one if there is an input scale, or else 16 bits.
    """
    for name, tensor in tensors.items():
        check_tensor(name, tensor)
    format = _format_of(tensors)
    # Where one block holds a whole row, a block's scale looks like a tensor's or a row's.
    if format == "fp8" and tokens == "fp8_group":
        format = "block_fp8"
    names = _names_in(tensors, format)

    def factor(field: str) -> tuple[Tensor | None, Tensor | None]:
        name = names.get(field, "")
        return (None, tensors[name]) if name in _DIVISORS else (tensors.get(name), None)

    values, block_scales = tensors[names["values"]], tensors.get(names.get("block_scales", ""))
    if format == "block_fp8" and block_scales is not None and block_scales.ndim > values.ndim:
        block_scales = block_scales.squeeze((-3, -1))  # ModelOpt's are [N/128, 1, K/128, 1].
    weight = assemble(format, values, block_scales, *factor("scale"), names)
    static = None
    if "token_scale" in names:
        tokens = tokens or next((t for t in TRAITS[format].tokens if t in STATIC_TOKENS), None)
        if tokens in STATIC_TOKENS:
            rows = *weight.shape[:-2], 1
            static = checks.multiplier_of(
                *factor("token_scale"), rows, weight.device, names["token_scale"]
            )
    # Inverting twice can change a divisor's last bit, and an input scale may go unused.
    whole = [
        name for name, t in tensors.items() if name in _DIVISORS + _INPUT_SCALES and not t.is_meta
    ]
    origin = {
        name: tensor.detach().to("cpu" if name in whole else "meta", copy=True)
        for name, tensor in tensors.items()
    }
    return dataclasses.replace(weight, origin=origin).with_tokens(
        tokens or "16bit", multiplier=static, quantize_tokens=quantize_tokens
    )


def _like(tensor: Tensor, stored: Tensor) -> Tensor:
    """Gives a tensor the shape and dtype that a checkpoint had it in."""
    tensor = tensor.view(stored.dtype) if tensor.itemsize == 1 else tensor.to(stored.dtype)
    return tensor.reshape(stored.shape) if tensor.numel() == stored.numel() else tensor


def write_weight(weight: QuantizedWeight) -> dict[str, Tensor]:
    """Returns the portable tensors as the weight's checkpoint had them, or else as ModelOpt's."""
    origin = weight.origin or {}
    result = {}
    for field, tensor in weight.portable().tensors().items():
        candidates = _NAMES[weight.format][field]
        name = next((name for name in candidates if name in origin), candidates[0])
        if name in _DIVISORS:
            stored = origin[name]
            is_known = not (stored.is_meta or tensor.is_meta)
            if is_known and bool((1 / stored.float().flatten() == tensor.flatten().cpu()).all()):
                result[name] = stored.to(tensor.device, copy=True)
            else:
                result[name] = _like(tensor.reciprocal(), stored)
        elif name in origin:
            result[name] = _like(tensor, origin[name])
        elif field.endswith("scale"):
            result[name] = tensor.squeeze(-1) if tensor.shape[-1] == 1 else tensor[..., None]
        else:
            result[name] = tensor
    if weight.tokens not in STATIC_TOKENS:
        result |= {n: origin[n].to(weight.device, copy=True) for n in _INPUT_SCALES if n in origin}
    return result
