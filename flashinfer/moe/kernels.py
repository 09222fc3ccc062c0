"""The expert layer on a GPU: sort, gate and up, activation, down, and the weighted sum."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from flashinfer_gemm.gemm import dispatch
from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.gemm.modules import HOPPER_GROUPED
from flashinfer_gemm.gemm.tactics import catalog_of
from flashinfer_gemm.moe.activation import Activation
from flashinfer_gemm.moe.projection import Projection
from flashinfer_gemm.nn.formats import BLOCK_FP8_ROWS
from flashinfer_gemm.nn.layouts import aligned
from flashinfer_gemm.runtime import ModuleFunction

_MODULE = "expert_layer"

# A pass has no more choices than this, which bounds the workspace.
MOST_CHOICES = 1 << 16
# Sorting this few would take longer than reading an expert again for a second token.
_FEW_CHOICES = 32

_SORT = ModuleFunction(_MODULE, "sort")
_ACTIVATE = ModuleFunction(_MODULE, "activate")
_COMBINE = ModuleFunction(_MODULE, "combine")
_PROJECT = ModuleFunction(HOPPER_GROUPED, "project")


@functools.cache
def _fused_gemm(device: torch.device) -> Callable[..., None] | None:
    return _PROJECT[device.index] if catalog_of(device).serves(HOPPER_GROUPED) else None


def _are_fusable(gate_up: Projection, down: Projection) -> bool:
    """Hopper's kernel needs the gate's rows and the up rows to start new blocks of scales."""
    if any(p.description.layout == "swizzled" or p.has_row_block_scales for p in (gate_up, down)):
        return False
    weight = gate_up.description
    return weight.format != "block_fp8" or weight.shape[1] % (2 * BLOCK_FP8_ROWS) == 0


def _multiply(call: Call) -> None:
    if call.row_scales is not None and call.a_rows is not None:
        call = call._replace(row_scales=call.row_scales.index_select(0, call.a_rows))
    dispatch.multiply(call.options, call.out.dtype, False, True, *call[1:])


def _one_pass(
    out: Tensor, x: Tensor, ids: Tensor, weights: Tensor, gate_up: Projection, down: Projection,
    activation: Activation, first_expert: int,
) -> None:  # fmt: skip
    device, choices, scope = x.get_device(), ids.numel(), dispatch.current_scope()
    experts, _, inner = down.description.shape
    fuses = scope.forced is None and _are_fusable(gate_up, down)
    fused = _fused_gemm(x.device) if fuses else None
    sorts = fused is None or choices > _FEW_CHOICES or 2 * (choices - ids.shape[1]) > experts
    flags = "" if scope.pdl else " no_pdl"

    indices = ids.new_empty(2 * choices + experts + 1, dtype=torch.int32)
    offsets, rows, tokens = indices.split_with_sizes((experts + 1, choices, choices))
    if sorts:
        _SORT[device](ids, first_expert, offsets, rows, tokens, scope.pdl)

    def project(call: Call, activation: Activation | None) -> Tensor:
        if fused is None:
            _multiply(call)
            if activation:
                _ACTIVATE[device](call.out, *activation, scope.pdl)
        else:
            fused(
                *call._replace(row_scales=None).with_names(), None if sorts else ids, first_expert,
                call.row_scales, *(activation or (None, None, None)),
            )  # fmt: skip
        return call.out

    hidden = project(gate_up.call(x, choices, offsets, tokens, flags), activation)[:, :inner]
    outputs = project(down.call(hidden, choices, offsets, None, flags), None)
    _COMBINE[device](
        ids, first_expert, experts, rows if sorts else None, weights, outputs, out, scope.pdl
    )


def run_kernels(
    out: Tensor, x: Tensor, ids: Tensor, weights: Tensor, gate_up: Projection, down: Projection,
    activation: Activation, first_expert: int,
) -> None:  # fmt: skip
    """Takes matrices with at least one token."""
    tensors = out, aligned(x), ids.contiguous(), weights.contiguous()
    passes = -(-len(x) // max(MOST_CHOICES // ids.shape[1], 1))
    parts = (
        [tensors] if passes == 1 else zip(*(t.tensor_split(passes) for t in tensors), strict=True)
    )
    for out, x, ids, weights in parts:
        _one_pass(out, x, ids, weights, gate_up, down, activation, first_expert)
