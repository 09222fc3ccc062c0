"""Chooses how a device holds a weight and when it quantizes tokens, and converts to and fro.

| layout | values | block scales |
|---|---|---|
| portable | rows, as checkpoints have them | rows |
| rows | the same, but aligned and with K padded to a multiple of 16 | rows |
| swizzled | rows | the 128x4 layout |
| packed | tiles for 16-bit tokens | tiles |
| packed_bf16 | the same, with MXFP4 scales too far apart for fp16 | tiles |
| packed_fp8 | MXFP4 tiles for FP8 tokens | tiles |
"""

import dataclasses
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flashinfer_gemm.gemm import packing
from flashinfer_gemm.nn.formats import TRAITS
from flashinfer_gemm.quantization.layouts import block_scale_interleave, linear_scales
from flashinfer_gemm.tllm_enums import SfLayout
from flashinfer_gemm.utils import get_compute_capability

if TYPE_CHECKING:
    from flashinfer_gemm.nn.weight import QuantizedWeight

K_MULTIPLE = 16

# Up to this many tokens, reading an FP8 weight takes longer than multiplying it in 16 bits.
_FEW_TOKENS = 64

# The GEMM for whose tensor cores each packed layout is made, from the narrowest to the widest.
_PACKED_FOR = {"packed_fp8": "fp8_{}", "packed": "fp16_{}", "packed_bf16": "bf16_{}"}


def gains_speed(weight: "QuantizedWeight", capability: tuple[int, int]) -> bool:
    """Tells whether a GPU has a faster kernel for a weight's tokens than for those of 16 bits."""
    if weight.tokens == "mxfp8":
        return weight.format == "mxfp8"  # Those weights have no kernel for 16-bit tokens.
    is_fp8 = weight.tokens.startswith("fp8")
    if is_fp8 and (capability in ((8, 9), (9, 0)) or capability[0] == 12):
        return True
    # Blackwell's own kernels take one matrix, and no mix of 8 and 4 bits.
    is_mixed = is_fp8 and weight.format == "mxfp4"
    return capability[0] >= 10 and len(weight.shape) == 2 and not is_mixed


def _quantizes(weight: "QuantizedWeight") -> bool:
    """Tells whether tokens are to be quantized, at least when there are many."""
    if weight.tokens == "16bit" or weight.quantize_tokens == "never":
        return False
    if weight.quantize_tokens == "always" or not weight.values.is_cuda:
        return weight.quantize_tokens == "always"
    return gains_speed(weight, get_compute_capability(weight.device))


def aligned(tensor: Tensor) -> Tensor:
    """Returns the tensor, or a copy if kernels could not read it 16 bytes at a time."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _packed(weight: "QuantizedWeight", quantizes: bool) -> "QuantizedWeight":
    """Returns a 4-bit weight in the first layout that holds it exactly."""
    assert weight.block_scales is not None
    values = aligned(weight.values)
    for layout, gemm in list(_PACKED_FOR.items())[0 if quantizes else 1 :]:
        if packing.is_exact(gemm.format(weight.format), values, weight.block_scales):
            tiles = packing.pack(gemm.format(weight.format), values, weight.block_scales)
            always = layout == "packed_fp8" or (quantizes and weight.quantize_tokens == "always")
            return dataclasses.replace(
                weight,
                layout=layout,
                values=tiles.b,
                block_scales=tiles.b_scale,
                scale=weight.scale if tiles.column_scales is None else tiles.column_scales,
                quantizes_above=0 if always else None,
            )
    return dataclasses.replace(weight, layout="rows", quantizes_above=None)


def prepare(weight: "QuantizedWeight") -> "QuantizedWeight":
    """Returns a portable weight in the layout of its device."""
    quantizes = _quantizes(weight)
    weight = dataclasses.replace(weight, quantizes_above=0 if quantizes else None)
    if not weight.values.is_cuda:
        return weight
    if quantizes and not weight.tokens.startswith("fp8"):
        assert weight.block_scales is not None
        scales = block_scale_interleave(weight.block_scales.view(torch.uint8))
        return dataclasses.replace(
            weight,
            layout="swizzled",
            values=aligned(weight.values),
            block_scales=scales.view(*weight.shape[:-2], -1),
        )
    if TRAITS[weight.format].per_byte == 2:
        return _packed(weight, quantizes)
    values = aligned(weight.values)
    if padding := -weight.shape[-1] % K_MULTIPLE:
        values = torch.nn.functional.pad(values.view(torch.uint8), (0, padding)).view(values.dtype)
    if quantizes and weight.quantize_tokens == "auto":
        weight = dataclasses.replace(weight, quantizes_above=_FEW_TOKENS)
    return dataclasses.replace(weight, layout="rows", values=values)


def portable(weight: "QuantizedWeight") -> "QuantizedWeight":
    """Undoes `prepare`."""
    traits, (*experts, n, k) = TRAITS[weight.format], weight.shape
    values, block_scales, scale = weight.values, weight.block_scales, weight.scale
    if weight.layout in _PACKED_FOR:
        assert block_scales is not None
        if not values.is_cuda:
            raise ValueError(
                "this weight was pickled on a GPU and is in a layout for one; move it back there, "
                "or save a state dict, which loads anywhere"
            )
        columns, scale = (scale, None) if weight.format == "mxfp4" else (None, scale)
        gemm = _PACKED_FOR[weight.layout].format(weight.format)
        values, block_scales = packing.unpack(
            gemm, packing.Packed(values, block_scales, columns), n
        )
    elif weight.layout == "swizzled":
        assert block_scales is not None
        matrices = block_scales.view(-1, block_scales.shape[-1])
        rows = [linear_scales(m, SfLayout.layout_128x4, n, k // traits.block) for m in matrices]
        block_scales = torch.stack(rows).view(*experts, n, -1)
    elif values.shape[-1] * traits.per_byte > k:
        values = values[..., :k].contiguous()
    if block_scales is not None and traits.block_scales is not None:
        block_scales = block_scales.view(traits.block_scales)
    return dataclasses.replace(
        weight, layout="portable", values=values, block_scales=block_scales, scale=scale
    )
