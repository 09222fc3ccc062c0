"""The handling of arguments that several quantization functions share."""

import math
from collections.abc import Sequence

from torch import Tensor

from flashinfer_gemm.tllm_enums import SfLayout

# Upstream's backends give the same layouts, so one set of kernels stands for all of them.
BACKENDS = ("auto", "cuda", "cute-dsl")


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(value).__name__}")


def unknown_backend(backend: object, known: Sequence[str] = BACKENDS) -> ValueError:
    return ValueError(f"backend must be one of {', '.join(known)}, not {backend!r}")


def check_layout(name: str, layout: object) -> int:
    """Returns an `SfLayout` or its value, and refuses all else."""
    # True, meant as "swizzled", would pass for layout_8x4, and False for layout_128x4.
    if type(layout) is SfLayout or (type(layout) is int and 0 <= layout <= 2):
        return layout
    raise ValueError(f"{name} must be an SfLayout, not {layout!r}")


def layout_from_flags(is_sf_swizzled_layout: bool, is_sf_8x4_layout: bool) -> int:
    """Returns the value of the `SfLayout`. As upstream, 8x4 counts only if swizzling is on."""
    if is_sf_swizzled_layout is True:
        return 1 if is_sf_8x4_layout else 0
    if is_sf_swizzled_layout is False:
        return 2
    # As truth values, layout_128x4 and layout_linear would each select the other.
    raise ValueError(f"is_sf_swizzled_layout must be True or False, not {is_sf_swizzled_layout!r}")


def mxfp8_layout(is_sf_swizzled_layout: bool, sf_swizzle_layout: SfLayout | None) -> int:
    if sf_swizzle_layout is None:
        return layout_from_flags(is_sf_swizzled_layout, False)
    return check_layout("sf_swizzle_layout", sf_swizzle_layout)


def matrix_shape(name: str, shape: Sequence[int], block_size: int) -> tuple[int, int]:
    """Returns the rows and the columns of a shape whose leading dimensions are flattened."""
    cols = shape[-1] if len(shape) > 1 else 0
    if cols % block_size or not cols:
        raise ValueError(
            f"{name} must have at least 2 dimensions and rows of a positive multiple of "
            f"{block_size} elements; its shape is {tuple(shape)}"
        )
    return math.prod(shape[:-1]), cols
