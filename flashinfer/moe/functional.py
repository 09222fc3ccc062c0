"""The expert layer as a function."""

import torch
from torch import Tensor

from flashinfer_gemm.moe import checks
from flashinfer_gemm.moe.activation import SILU, Activation
from flashinfer_gemm.nn import QuantizedWeight, linear


def expert_layer(
    x: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    gate_up: QuantizedWeight,
    down: QuantizedWeight,
    *,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    activation: Activation = SILU,
    first_expert: int = 0,
) -> Tensor:
    """Returns for each token the weighted sum of its experts' outputs, in the dtype of ``x``.

    Args:
        x: The tokens, ``[..., H]``.
        topk_ids: Each token's experts, ``[..., top_k]``. An id that is not among this layer's, such
            as -1, adds nothing, whatever its weight.
        topk_weights: The factor of each of those experts' outputs.
        gate_up: ``[E, 2 I, H]``, with each expert's gate rows before its up rows.
        down: ``[E, H, I]``.
        gate_up_bias: ``[E, 2 I]``.
        down_bias: ``[E, H]``.
        first_expert: The id of the first of the E experts, if they are one rank's share.
    """
    checks.check_experts(gate_up, down, gate_up_bias, down_bias, activation, first_expert)
    checks.check_tokens(x, topk_ids, topk_weights, down.shape[1])
    checks.check_devices(
        x,
        topk_ids=topk_ids,
        topk_weights=topk_weights,
        gate_up=gate_up,
        down=down,
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
    )
    tokens = x.detach().reshape(-1, x.shape[-1])
    ids = topk_ids.reshape(-1, topk_ids.shape[-1]) - first_expert
    factors = topk_weights.detach().reshape(ids.shape).float()

    def project(rows: Tensor, weight: QuantizedWeight, bias: Tensor | None, e: int) -> Tensor:
        return linear(rows, weight.expert(e), None if bias is None else bias[e].to(x.dtype))

    sums = torch.zeros_like(tokens, dtype=torch.float32)
    for expert in ids[(ids >= 0) & (ids < down.shape[0])].unique().tolist():
        token, slot = torch.where(ids == expert)
        inner = activation.apply(project(tokens[token], gate_up, gate_up_bias, expert).float())
        outputs = project(inner.to(x.dtype), down, down_bias, expert)
        sums.index_add_(0, token, outputs * factors[token, slot, None])
    return sums.to(x.dtype).view(x.shape)
