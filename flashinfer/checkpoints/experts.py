"""Makes the layer that replaces a transformers model's experts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from flashinfer_gemm.checkpoints.layers import Tensors, read_experts
from flashinfer_gemm.moe import GPT_OSS, SILU, Activation, QuantizedExperts
from flashinfer_gemm.nn.formats import Tokens


def _activation_of(old: Any) -> tuple[Activation, bool]:
    """Finds by trial what the module computes, and whether its gate and up rows alternate."""
    halves = torch.linspace(-20, 20, 64, dtype=torch.float32, device="cpu").repeat(2)[None]
    halves[0, 64:] = halves[0, 64:].roll(23)
    clamped = Activation(getattr(old, "alpha", 1.0), getattr(old, "limit", SILU.limit))
    for activation in (SILU, clamped, clamped._replace(up_offset=GPT_OSS.up_offset)):
        for interleaved in (False, True):
            given = halves.view(2, -1).T.reshape(1, -1) if interleaved else halves
            if torch.allclose(old._apply_gate(given), activation.apply(halves), atol=1e-5):
                return activation, interleaved
    raise ValueError(f"the activation of {type(old).__name__} is not supported; SiLU is")


def _experts(
    tokens: Tokens, dtype: torch.dtype, activation: Activation, interleaved: bool, tensors: Tensors
) -> QuantizedExperts:
    gate_up, down, *biases = read_experts(tensors, tokens)
    gate_up_bias, down_bias = (None if bias is None else bias.to(dtype) for bias in biases)
    return QuantizedExperts(
        gate_up,
        down,
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
        activation=activation,
        interleaved=interleaved and not any("." in name for name in tensors),
    )


def experts_builder(
    old: Any, outlines: Tensors, tokens: Tokens
) -> Callable[[Tensors], QuantizedExperts]:
    """Returns what makes the new layer of its tensors, once their outlines are known to fit."""
    # Only the modules that transformers gives this attribute are called as ours is.
    if not getattr(old, "has_gate", False):
        raise ValueError(f"quantized experts are not supported in a {type(old).__name__}")
    build = partial(_experts, tokens, old.down_proj.dtype, *_activation_of(old))
    new = build(outlines)
    shape = (old.down_proj.mT if old.is_transposed else old.down_proj).shape
    if new.down_proj.weight.shape != shape:
        raise ValueError(
            f"the experts' down projections have the shape {list(new.down_proj.weight.shape)}, "
            f"but the model needs {list(shape)}"
        )
    if any((each.bias is not None) != old.has_bias for each in (new.gate_up_proj, new.down_proj)):
        raise ValueError("a bias is missing" if old.has_bias else "the model has no bias here")
    return build
