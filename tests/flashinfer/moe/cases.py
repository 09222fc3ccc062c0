"""Seeded expert layers and routings, and the layer in float64."""

import torch

from flashinfer_gemm.moe import SILU, QuantizedExperts
from flashinfer_gemm.nn import quantize


def make_layer(format, tokens, experts, hidden, inner, *, device="cpu", biases=None, **options):
    """Returns a layer whose experts differ in size, with biases of the dtype `biases` if given."""
    generator = torch.Generator(device).manual_seed(experts + hidden + inner)

    def draw(*shape):
        return torch.randn(shape, generator=generator, device=device)

    def projection(n, k):
        weight = (
            draw(experts, n, k) * (1 + draw(experts, n, 1).abs()) * (1 + draw(experts, 1, 1) / 4)
        )
        return quantize(weight / k**0.5, format, tokens, "always")

    return QuantizedExperts(
        projection(2 * inner, hidden),
        projection(hidden, inner),
        gate_up_bias=draw(experts, 2 * inner).to(biases) if biases else None,
        down_bias=draw(experts, hidden).to(biases) if biases else None,
        **options,
    )


def make_call(tokens, top_k, experts, hidden, dtype, *, device="cpu", skew=0.0, seed=0):
    """Returns x, topk_ids and topk_weights. With skew, expert e is e ** -skew times as popular."""
    generator = torch.Generator().manual_seed(seed)
    popularity = (
        torch.arange(1.0, experts + 1)[torch.randperm(experts, generator=generator)] ** -skew
    )
    keys = torch.rand(tokens, experts, generator=generator).log() / popularity
    x = torch.randn(tokens, hidden, generator=generator) * (1 + torch.arange(tokens) % 3)[:, None]
    weights = torch.rand(tokens, top_k, generator=generator)
    return x.to(device, dtype), keys.topk(top_k).indices.to(device), weights.to(device)


def in_float64(x, ids, weights, gate_up, down, biases=(None, None), activation=SILU, first=0):
    """The layer over dequantized weights, with no rounding on the way."""
    alpha, limit, offset = activation
    x, result = x.double(), torch.zeros_like(x, dtype=torch.float64)
    for e in range(len(down)):
        token, slot = torch.where(ids == first + e)
        both = x[token] @ gate_up[e].double().T + (
            0 if biases[0] is None else biases[0][e].double()
        )
        gate, up = both.chunk(2, 1)
        gate = gate.clamp(max=limit)
        inner = gate / (1 + torch.exp(-alpha * gate)) * (up.clamp(-limit, limit) + offset)
        out = inner @ down[e].double().T + (0 if biases[1] is None else biases[1][e].double())
        result.index_add_(0, token, out * weights[token, slot, None].double())
    return result


def expected(layer, x, ids, weights):
    parts = layer.gate_up_proj, layer.down_proj
    matrices = (part.weight.dequantize() for part in parts)
    biases = [part.bias for part in parts]
    return in_float64(x, ids, weights, *matrices, biases, layer.activation, layer.first_expert)


def worst_error(actual, wanted):
    """The largest relative error of a token. One that should be zero has to be exactly that."""
    errors = (actual.double() - wanted).norm(dim=-1) / wanted.norm(dim=-1).clamp(min=1e-300)
    return float(errors.nan_to_num(torch.inf).max())
