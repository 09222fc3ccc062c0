"""The handling of arguments that several quantization functions share."""

import torch

from flashinfer.tllm_enums import SfLayout

# Upstream's backends give the same layouts, so one set of kernels stands for all of them.
_BACKENDS = ("auto", "cuda", "cute-dsl")


def check_backend(backend: str) -> None:
    if backend not in _BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(_BACKENDS)}, not {backend!r}")


def check_layout(name: str, layout: SfLayout) -> int:
    """Returns the layout as the plain integer that operators take."""
    if layout not in (0, 1, 2):
        raise ValueError(f"{name} must be an SfLayout, not {layout!r}")
    return int(layout)


def layout_from_flags(is_sf_swizzled_layout: bool, is_sf_8x4_layout: bool) -> int:
    """Returns the value of the `SfLayout`. As upstream, 8x4 counts only if swizzling is on."""
    return (1 if is_sf_8x4_layout else 0) if is_sf_swizzled_layout else 2


def matrix_shape(name: str, tensor: torch.Tensor, block_size: int) -> tuple[int, int]:
    """Returns the rows and the columns of a tensor whose leading dimensions are flattened."""
    shape = tensor.shape
    cols = shape[-1] if len(shape) > 1 else 0
    if cols % block_size or not cols:
        raise ValueError(
            f"{name} must have at least 2 dimensions and rows of a positive multiple of "
            f"{block_size} elements; its shape is {tuple(shape)}"
        )
    return tensor.numel() // cols, cols


def new_rows(like: torch.Tensor, rows: int, cols: int, dtype: torch.dtype) -> torch.Tensor:
    """Allocates a tensor with the leading dimensions of ``like``, which make ``rows`` rows."""
    if like.ndim == 2:  # The usual case saves the slicing of a shape.
        return like.new_empty(rows, cols, dtype=dtype)
    return like.new_empty(*like.shape[:-1], cols, dtype=dtype)
