"""The layer that replaces a transformers model's experts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flashinfer_gemm.checkpoints.errors import CheckpointError
from flashinfer_gemm.checkpoints.layers import ROLES, Tensors, read_experts
from flashinfer_gemm.moe import GPT_OSS, SILU, Activation, QuantizedExperts
from flashinfer_gemm.nn import QuantizedLinear, QuantizedWeight, quantize, write_weight
from flashinfer_gemm.nn.formats import Format, Policy, Tokens
from flashinfer_gemm.nn.weight import Device


def _field_of(key: str, tensor: Tensor) -> str | None:
    """Returns what a stored tensor is a part of, unless it holds float scales."""
    if key.endswith("bias"):
        return "bias"
    if tensor.itemsize > 1 or key.endswith("scale_inv"):
        return None
    return "block_scales" if "scale" in key else "values"


def _float_scales(weight: QuantizedWeight) -> Tensor:
    fields = {"nvfp4": weight.scale, "fp8": weight.scale, "block_fp8": weight.block_scales}
    scales = fields.get(weight.format)
    return torch.empty(0, device="cpu") if scales is None or scales.is_meta else scales.cpu()


class StoredExperts(QuantizedExperts):
    """Experts whose state dict has the names, shapes and dtypes of the tensors that made them."""

    def __init__(
        self,
        tensors: Tensors,
        *,
        tokens: Tokens,
        dtype: torch.dtype,
        activation: Activation,
        interleaved: bool,
    ) -> None:
        gate_up, down, *biases = read_experts(tensors, tokens)
        gate_up_bias, down_bias = (None if bias is None else bias.to(dtype) for bias in biases)
        super().__init__(
            gate_up,
            down,
            gate_up_bias=gate_up_bias,
            down_bias=down_bias,
            activation=activation,
            interleaved=interleaved and not any("." in key for key in tensors),
        )
        self.like = partial(
            StoredExperts,
            tokens=tokens,
            dtype=dtype,
            activation=activation,
            interleaved=interleaved,
        )
        # Joining and inverting the float scales cannot be undone exactly, and they are few.
        self.stored = {
            key: tensor.to("meta" if tensor.is_meta or _field_of(key, tensor) else "cpu", copy=True)
            for key, tensor in tensors.items()
        }
        self.scales = [_float_scales(each.weight).clone() for each in self.projections().values()]
        self.register_state_dict_post_hook(_write)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_read)  # type: ignore[no-untyped-call]

    def projections(self) -> dict[str, QuantizedLinear]:
        return {"gate_up_proj": self.gate_up_proj, "down_proj": self.down_proj}


def _write(layer: StoredExperts, state: dict[str, Any], prefix: str, *_: Any) -> None:
    stacks: dict[str, Any] = {}
    for (name, child), scales in zip(layer.projections().items(), layer.scales, strict=True):
        weight = child.weight.portable()
        if not weight.values.is_meta and not torch.equal(_float_scales(weight), scales):
            raise CheckpointError(f"{prefix}{name} has another weight than it was loaded with")
        stacks[name] = weight.tensors() | {"bias": child.bias}
    for key in [key for key in state if key.startswith(prefix)]:
        del state[key]
    for key, like in layer.stored.items():
        field, (expert, rest) = _field_of(key, like), key.partition(".")[::2]
        if field is None:
            state[prefix + key] = like
            continue
        role = ROLES[rest.partition(".")[0]] if rest else key.partition("_proj")[0]
        part = stacks["down_proj" if role == "down" else "gate_up_proj"][field].detach()
        if rest:
            part = part[int(expert)] if role == "down" else part[int(expert)].chunk(2)[role == "up"]
        else:
            if role == "gate_up" and layer.like.keywords["interleaved"]:
                part = part.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)
            if field != "bias" and "down_proj" in layer.stored:  # ModelOpt's, with K before N.
                part = part.mT
        part = part if field == "bias" else part.view(like.dtype)
        state[prefix + key] = part.reshape(like.shape).contiguous()


def _read(layer: StoredExperts, state: dict[str, Any], prefix: str, *_: Any) -> None:
    keys = [key for key in state if key.startswith(prefix)]
    if keys:
        new = layer.like({key.removeprefix(prefix): state.pop(key) for key in keys})
        for name, child in new.projections().items():
            state.update(child.state_dict(prefix=f"{prefix}{name}."))
        layer.stored, layer.scales = new.stored, new.scales


def _activation_of(old: Any) -> tuple[Activation, bool]:
    """Finds by trial what the module computes, and whether its gate and up rows alternate."""
    values = torch.linspace(-9, 9, 32, dtype=torch.float32, device="cpu").sinh()  # Up to 4000.
    halves = torch.cartesian_prod(values, values).T.reshape(1, -1)
    clamped = Activation(getattr(old, "alpha", 1.0), getattr(old, "limit", None) or SILU.limit)
    for activation in (SILU, clamped, clamped._replace(up_offset=GPT_OSS.up_offset)):
        for interleaved in (False, True):
            given = halves.view(2, -1).T.reshape(1, -1) if interleaved else halves
            if torch.allclose(old._apply_gate(given), activation.apply(halves), atol=1e-5):
                return activation, interleaved
    raise ValueError(f"the activation of {type(old).__name__} is not supported; SiLU is")


def builder_for(old: Any, tokens: Tokens) -> partial[StoredExperts]:
    # Only the modules that transformers gives this attribute are called as ours is.
    if not getattr(old, "has_gate", False):
        raise ValueError(f"quantized experts are not supported in a {type(old).__name__}")
    activation, interleaved = _activation_of(old)
    return partial(
        StoredExperts,
        tokens=tokens,
        dtype=old.down_proj.dtype,
        activation=activation,
        interleaved=interleaved,
    )


def experts_builder(
    old: Any, outlines: Tensors, tokens: Tokens
) -> Callable[[Tensors], QuantizedExperts]:
    """Returns what makes the new layer of its tensors, once their outlines are known to fit."""
    build = builder_for(old, tokens)
    new = build(outlines)
    shape = (old.down_proj.mT if old.is_transposed else old.down_proj).shape
    if new.down_proj.weight.shape != shape:
        raise ValueError(
            f"the experts' down projections have the shape {list(new.down_proj.weight.shape)}, "
            f"but the model needs {list(shape)}"
        )
    if any((each.bias is not None) != old.has_bias for each in new.projections().values()):
        raise ValueError("a bias is missing" if old.has_bias else "the model has no bias here")
    return build


def quantize_experts(
    old: Any, format: Format, tokens: Tokens, quantize_tokens: Policy, device: Device | None
) -> QuantizedExperts:
    """Quantizes each projection of each expert by itself, as the writers of checkpoints do."""
    build = builder_for(old, tokens)
    inner = old.down_proj.shape[1 if old.is_transposed else 2]
    gate, up = slice(inner), slice(inner, None)
    if build.keywords["interleaved"]:
        gate, up = slice(0, None, 2), slice(1, None, 2)
    parts = {"gate": ("gate_up", gate), "up": ("gate_up", up), "down": ("down", slice(None))}
    tensors: dict[str, Tensor] = {}
    for role, (source, rows) in parts.items():
        stack = getattr(old, f"{source}_proj").detach()
        for expert, matrix in enumerate(stack.mT if old.is_transposed else stack):
            own = write_weight(quantize(matrix[rows].to(device), format))
            if old.has_bias:
                own["bias"] = getattr(old, f"{source}_proj_bias").detach()[expert, rows].to(device)
            tensors |= {f"{expert}.{role}_proj.{name}": tensor for name, tensor in own.items()}
    new = build(tensors)
    for each in new.projections().values():
        each.weight = each.weight.with_tokens(tokens, quantize_tokens=quantize_tokens)
    return new
