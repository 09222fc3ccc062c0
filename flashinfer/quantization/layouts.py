"""Moves scales and rows between layouts. These are PyTorch copies, so they run on any device."""

import torch

from flashinfer.tllm_enums import SfLayout

_128X4, _8X4, _LINEAR = map(int, SfLayout)  # Plain integers are cheaper to look up and to trace.
_WORDS = {1: torch.int32, 2: torch.int64}  # Hold four scales of that many bytes.
_SCALE_TYPES = (torch.uint8, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e8m0fnu)


def padded_scale_shape(layout: int, rows: int, cols: int) -> tuple[int, int]:
    """Returns the rows and columns that a layout stores for ``rows`` x ``cols`` scales."""
    if layout == _LINEAR:
        return rows, cols
    tile = 128 if layout == _128X4 else 8
    return (rows + tile - 1) // tile * tile, (cols + 3) // 4 * 4


def linear_scales(scales: torch.Tensor, layout: int, rows: int, cols: int) -> torch.Tensor:
    """Returns the ``[rows, cols]`` scales that a buffer holds in a layout."""
    height, width = padded_scale_shape(layout, rows, cols)
    if layout == _128X4:
        scales = scales.reshape(height // 128, width // 4, 32, 4, 4).transpose(1, 3)
    elif layout == _8X4:
        scales = scales.reshape(height // 8, width // 4, 8, 4).transpose(1, 2)
    return scales.reshape(height, width)[:rows, :cols]


def block_scale_interleave(
    unswizzled_sf: torch.Tensor, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Converts ``[M, C]`` or ``[B, M, C]`` linear scales to a flat buffer in the 128x4 layout.

    Each matrix of a batch is padded with zeros on its own.
    """
    dtype, device = unswizzled_sf.dtype, unswizzled_sf.device
    if dtype not in _SCALE_TYPES or unswizzled_sf.ndim not in (2, 3):
        raise ValueError(
            "unswizzled_sf must be a 2-D or 3-D tensor of uint8, bfloat16 or 8-bit scales, "
            f"not a {unswizzled_sf.ndim}-D one of {dtype}"
        )
    *batch, rows, cols = unswizzled_sf.shape
    height, width = padded_scale_shape(_128X4, rows, cols)
    tiles = (batch[0] if batch else 1) * height // 128
    size = tiles * 128 * width
    if out is not None and (out.dtype, out.device, out.shape) != (dtype, device, (size,)):
        raise ValueError(f"out must be a 1-D tensor of {size} {dtype} elements on {device}")
    if size == 0:
        return unswizzled_sf.new_empty(0) if out is None else out

    bits = unswizzled_sf.view(torch.uint8) if dtype.itemsize == 1 else unswizzled_sf
    padded = torch.nn.functional.pad(bits, (0, width - cols, 0, height - rows))
    # Four neighbours stay together, so they move as one word.
    words = padded.reshape(-1).view(_WORDS[dtype.itemsize]).view(tiles, 4, 32, width // 4)
    result = words.transpose(1, 3).reshape(-1).view(dtype)
    return result if out is None else out.copy_(result)


def shuffle_matrix_a(input_tensor: torch.Tensor, epilogue_tile_m: int) -> torch.Tensor:
    """Returns a matrix with its rows in the order that TensorRT-LLM's GEMMs expect of weights.

    Rows move within groups of 32 if ``epilogue_tile_m`` is a multiple of 128, else of 16.
    """
    if epilogue_tile_m <= 0:
        raise ValueError(f"epilogue_tile_m must be positive, not {epilogue_tile_m}")
    group = 16 if epilogue_tile_m % 128 else 32
    if input_tensor.ndim != 2 or input_tensor.shape[0] % group:
        raise ValueError(
            f"input_tensor must be a matrix with a multiple of {group} rows; "
            f"its shape is {tuple(input_tensor.shape)}"
        )
    rows = input_tensor.shape[0]
    order = torch.arange(rows, device=input_tensor.device).view(rows // group, 8, group // 8).mT
    # A gather copies whole rows in wide words; a transposed view would be copied byte by byte.
    bits = input_tensor.view(torch.uint8) if input_tensor.dtype.itemsize == 1 else input_tensor
    return bits.index_select(0, order.reshape(rows)).view(input_tensor.dtype)


def shuffle_matrix_sf_a(
    input_tensor: torch.Tensor, epilogue_tile_m: int, num_elts_per_sf: int = 16
) -> torch.Tensor:
    """Shuffles linear scales like `shuffle_matrix_a` and returns them flat in the 128x4 layout."""
    if num_elts_per_sf not in (16, 32):
        raise ValueError(f"num_elts_per_sf must be 16 or 32, not {num_elts_per_sf}")
    return block_scale_interleave(shuffle_matrix_a(input_tensor, epilogue_tile_m))
