"""Turns 4-bit weights from a checkpoint's form into the tiles that `matmul` takes, and back.

In the checkpoint's form, ``values`` is ``[N, K/2]`` and ``scales`` is ``[N, K/16]`` of e4m3 for
NVFP4 or ``[N, K/32]`` of E8M0 for MXFP4. Experts add a first dimension to everything. ``format``
is the GEMM's, such as ``"bf16_nvfp4"``. The bf16 and the fp16 format of a weight share its tiles.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import check_on_gpu
from flashinfer_gemm.gemm.call import PACKED_TILE_COLUMNS, PACKED_TILE_ROWS
from flashinfer_gemm.gemm.formats import BLOCKS, FORMATS, encodings_of, is_packed
from flashinfer_gemm.gemm.modules import PORTABLE
from flashinfer_gemm.quantization.arguments import check_tensor
from flashinfer_gemm.runtime import ModuleFunction, custom_op
from flashinfer_gemm.utils import round_up

_REPACK = ModuleFunction(PORTABLE, "repack")
_LARGEST_DROP = ModuleFunction(PORTABLE, "largest_drop")

_E8M0_NAN = 255


class Packed(NamedTuple):
    """Three arguments of `matmul`, which also needs ``n`` unless N is a multiple of 16."""

    b: Tensor
    b_scale: Tensor
    column_scales: Tensor | None  # For MXFP4, the largest scale in each row.


@custom_op("pack_weights", mutates=("b", "b_scale"))
def _pack(
    format: str, swizzled: bool, values: Tensor, scales: Tensor, b: Tensor, b_scale: Tensor
) -> None:
    _REPACK[values.get_device()](format, False, swizzled, values, scales, b, b_scale)


def _block_of(format: str) -> int:
    if format not in FORMATS or not is_packed(format):
        packed = ", ".join(filter(is_packed, FORMATS))
        raise ValueError(f"format must be one of {packed}, not {format!r}")
    return BLOCKS[encodings_of(format)[1]]


def empty_tiles(format: str, like: Tensor, *shape: int) -> tuple[Tensor, Tensor]:
    """Allocates the values and scales of ``[..., N, K]`` weights whose N is a multiple of 16."""
    block, (*stack, n, k) = _block_of(format), shape
    tiles = *stack, n // PACKED_TILE_ROWS, round_up(k, PACKED_TILE_COLUMNS) // PACKED_TILE_COLUMNS
    per_tile = PACKED_TILE_ROWS * PACKED_TILE_COLUMNS
    # The tiles hold K rounded up. One more dimension for each block of the last tile records the
    # rest, in a way that survives saving, copying and slicing along N.
    last_blocks = (k // block - 1) % (PACKED_TILE_COLUMNS // block) + 1
    return (
        like.new_empty((*tiles, per_tile // 2), dtype=torch.uint8),
        like.new_empty((*tiles, per_tile // block, *[1] * last_blocks), dtype=torch.uint8),
    )


def to_tiles(format: str, values: Tensor, scales: Tensor, swizzled: bool) -> tuple[Tensor, Tensor]:
    """Packs one matrix whose N is a multiple of 16, with the scale bytes as they are."""
    tiles = empty_tiles(format, values, values.shape[0], 2 * values.shape[1])
    _pack(format, swizzled, values.contiguous(), scales, *tiles)
    return tiles


def _as_bytes(format: str, values: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    for name, tensor in ("values", values), ("scales", scales):
        check_tensor(name, tensor)
        check_on_gpu(name, tensor)
        if tensor.itemsize != 1 or tensor.ndim not in (2, 3):
            raise ValueError(
                f"{name} must have one-byte elements and 2 or 3 dimensions; it is {tensor.dtype} "
                f"of size {list(tensor.shape)}"
            )
    blocks, rest = divmod(2 * values.shape[-1], _block_of(format))
    if rest or scales.shape != (*values.shape[:-1], blocks):
        raise ValueError(
            f"scales must hold one scale for each {_block_of(format)} values of a row; values has "
            f"the size {list(values.shape)} and scales {list(scales.shape)}"
        )
    return values.view(torch.uint8).contiguous(), scales.view(torch.uint8)


def _drops(values: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each MXFP4 row's largest scale, and how far each block's lies below it.

    A block of zeros has no use for its scale, and a row with a NaN none for the others.
    """
    magnitudes = values.unflatten(-1, (scales.shape[-1], 16)) & 0x77
    used = (magnitudes.amax(-1) != 0) | (scales == _E8M0_NAN)
    largest = (scales * used).amax(-1, keepdim=True)
    return largest.squeeze(-1), (largest - scales) * (used & (largest != _E8M0_NAN))


def _holds(format: str, drops: Tensor) -> bool:
    return not (drops > _LARGEST_DROP[drops.get_device()](format)).any()


def is_exact(format: str, values: Tensor, scales: Tensor) -> bool:
    """Tells whether a format's tensor cores can hold these weights. It waits for the GPU."""
    values, scales = _as_bytes(format, values, scales)
    return _block_of(format) == 16 or _holds(format, _drops(values, scales)[1])


def pack(format: str, values: Tensor, scales: Tensor) -> Packed:
    """Packs weights, or raises ValueError unless `is_exact`. For MXFP4 it waits for the GPU."""
    values, scales = _as_bytes(format, values, scales)
    column_scales = None
    if _block_of(format) == 32:
        largest, scales = _drops(values, scales)
        if not _holds(format, scales):
            raise ValueError(f"scales differ too much within a row for {format} to be exact")
        column_scales = largest.view(torch.float8_e8m0fnu).float()
    *experts, n, _ = values.shape
    if padding := -n % PACKED_TILE_ROWS:
        values, scales = (torch.nn.functional.pad(x, (0, 0, 0, padding)) for x in (values, scales))
    tiles = to_tiles(format, values.flatten(0, -2), scales.flatten(0, -2).contiguous(), False)
    leading = *experts, (n + padding) // PACKED_TILE_ROWS
    return Packed(tiles[0].unflatten(0, leading), tiles[1].unflatten(0, leading), column_scales)


def unpack(format: str, packed: Packed, n: int | None = None) -> tuple[Tensor, Tensor]:
    """Returns values and scales, as bytes, that stand for the very numbers that were packed.

    The bytes are the same too, except in blocks of zeros, rows with a NaN scale, and NVFP4 blocks
    with a negative scale.
    """
    b, b_scale, column_scales = packed
    block, (*experts, height, width, _) = _block_of(format), b.shape
    last_columns = (b_scale.ndim - b.ndim) * block or PACKED_TILE_COLUMNS
    shape = *experts, height * PACKED_TILE_ROWS
    k = (width - 1) * PACKED_TILE_COLUMNS + last_columns
    values, scales = b.new_empty((*shape, k // 2)), b.new_empty((*shape, k // block))
    flat = (each.flatten(0, len(experts)) for each in (values, scales, b, b_scale))
    _REPACK[b.get_device()](format, True, False, *flat)
    if column_scales is not None:
        n = column_scales.shape[-1]
    values, scales = values[..., :n, :].contiguous(), scales[..., :n, :].contiguous()
    if column_scales is not None:
        scales = column_scales.to(torch.float8_e8m0fnu).view(torch.uint8)[..., None] - scales
    return values, scales
