"""Moves scales and rows between layouts, on any device."""

import torch

from flashinfer_gemm.quantization.arguments import check_tensor
from flashinfer_gemm.runtime import ModuleFunction, custom_op
from flashinfer_gemm.tllm_enums import SfLayout
from flashinfer_gemm.utils import round_up

_128X4, _8X4, _LINEAR = map(int, SfLayout)  # Plain integers are cheaper to look up and to trace.
_SCALE_TYPES = (torch.uint8, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e8m0fnu)

_INTERLEAVE = ModuleFunction("fp4_quantization", "interleave_scales")


def padded_scale_shape(layout: int, rows: int, cols: int) -> tuple[int, int]:
    """Returns the rows and columns that a layout stores for ``rows`` x ``cols`` scales."""
    if layout == _LINEAR:
        return rows, cols
    return round_up(rows, 128 if layout == _128X4 else 8), round_up(cols, 4)


def linear_scales(scales: torch.Tensor, layout: int, rows: int, cols: int) -> torch.Tensor:
    """Returns the ``[rows, cols]`` scales that a buffer holds in a layout."""
    height, width = padded_scale_shape(layout, rows, cols)
    if layout == _128X4:
        scales = scales.reshape(height // 128, width // 4, 32, 4, 4).transpose(1, 3)
    elif layout == _8X4:
        scales = scales.reshape(height // 8, width // 4, 8, 4).transpose(1, 2)
    return scales.reshape(height, width)[:rows, :cols]


def _view(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """``torch.jit.trace`` cannot record a view as a dtype, not even as the tensor's own."""
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


def _as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """Few of PyTorch's operators take the 8-bit floats."""
    return _view(tensor, torch.uint8) if tensor.dtype.itemsize == 1 else tensor


@custom_op("interleave_scales", mutates=("out",))
def _launch_interleave(scales: torch.Tensor, out: torch.Tensor, shuffle_group: int) -> None:
    _INTERLEAVE[scales.get_device()](scales, out, shuffle_group)


def _interleave(name: str, scales: torch.Tensor, shuffle_group: int = 8) -> torch.Tensor:
    """Also shuffles the rows, in the same copy. In groups of 8 they stay as they are."""
    dtype = scales.dtype
    if dtype not in _SCALE_TYPES or scales.ndim not in (2, 3):
        raise ValueError(
            f"{name} must be a 2-D or 3-D tensor of uint8, bfloat16 or 8-bit scales, "
            f"not a {scales.ndim}-D one of {dtype}"
        )
    if scales.numel() == 0:
        return scales.new_empty(0)
    rows, cols = scales.shape[-2:]
    height, width = padded_scale_shape(_128X4, rows, cols)
    batch = _as_bits(scales).contiguous().view(-1, rows, cols)
    if batch.is_cuda:
        result = batch.new_empty(batch.shape[0] * height * width)
        _launch_interleave(batch, result, shuffle_group)
        return _view(result, dtype)
    padded = torch.nn.functional.pad(batch, (0, width - cols, 0, height - rows))
    run = 32 // shuffle_group, 8, shuffle_group // 8  # A tile's rows are 4 such runs of 32.
    tiles = padded.view(-1, 4, *run, width // 4, 4).permute(0, 5, 2, 4, 3, 1, 6)
    return _view(tiles.reshape(-1), dtype)


def block_scale_interleave(
    unswizzled_sf: torch.Tensor, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Converts ``[M, C]`` or ``[B, M, C]`` linear scales to a flat buffer in the 128x4 layout.

    Each matrix of a batch is padded with zeros on its own.
    """
    check_tensor("unswizzled_sf", unswizzled_sf)
    result = _interleave("unswizzled_sf", unswizzled_sf)
    if out is None:
        return result
    check_tensor("out", out)
    if (out.dtype, out.device, out.shape) != (result.dtype, result.device, result.shape):
        raise ValueError(
            f"out must be a 1-D tensor of {len(result)} {result.dtype} elements on {result.device}"
        )
    return out.copy_(result)


def _shuffle_group(input_tensor: torch.Tensor, epilogue_tile_m: int) -> int:
    """Checks the arguments of a shuffle, and returns the rows in each of its groups."""
    check_tensor("input_tensor", input_tensor)
    if epilogue_tile_m <= 0:
        raise ValueError(f"epilogue_tile_m must be positive, not {epilogue_tile_m}")
    group = 16 if epilogue_tile_m % 128 else 32
    if input_tensor.ndim != 2 or input_tensor.shape[0] % group:
        raise ValueError(
            f"input_tensor must be a matrix with a multiple of {group} rows; "
            f"its shape is {tuple(input_tensor.shape)}"
        )
    return group


def shuffle_matrix_a(input_tensor: torch.Tensor, epilogue_tile_m: int) -> torch.Tensor:
    """Returns a matrix with its rows in the order that TensorRT-LLM's GEMMs expect of weights.

    Rows move within groups of 32 if ``epilogue_tile_m`` is a multiple of 128, else of 16.
    """
    group = _shuffle_group(input_tensor, epilogue_tile_m)
    rows = input_tensor.shape[0]
    order = torch.arange(rows, device=input_tensor.device).view(rows // group, 8, group // 8).mT
    # A gather copies whole rows in wide words; a transposed view would be copied byte by byte.
    return _view(_as_bits(input_tensor).index_select(0, order.reshape(rows)), input_tensor.dtype)


def shuffle_matrix_sf_a(
    input_tensor: torch.Tensor, epilogue_tile_m: int, num_elts_per_sf: int = 16
) -> torch.Tensor:
    """Shuffles linear scales like `shuffle_matrix_a` and returns them flat in the 128x4 layout."""
    if num_elts_per_sf not in (16, 32):
        raise ValueError(f"num_elts_per_sf must be 16 or 32, not {num_elts_per_sf}")
    return _interleave("input_tensor", input_tensor, _shuffle_group(input_tensor, epilogue_tile_m))
