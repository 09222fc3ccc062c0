"""The quantizers for ``[B, M, K]`` fp16 or bf16 batches of matrices, such as experts' tokens.

Each matrix has scales of its own in the 128x4 layout. A ``mask`` is int32 ``[B]`` on the GPU, and
tells how many rows of each matrix count. The other rows are not read, and their results are
unspecified. The results of a masked quantizer are views with the batch as the last dimension, as
FlashInfer's masked GEMM takes them: values ``[M, row, B]`` and scales
``[32, 4, ceil(M / 128), 4, ceil(blocks in a row / 4), B]``.
"""

import torch
from torch import Tensor

from flashinfer_gemm.quantization.arguments import check_tensor, unknown_backend
from flashinfer_gemm.quantization.fp4 import nvfp4_options
from flashinfer_gemm.quantization.launch import quantize, quantize_masked
from flashinfer_gemm.quantization.options import (
    BATCHED,
    GATED,
    MASKED,
    MXFP8,
    NAMED_A,
    SIZE_SHIFT,
    pdl_option,
)
from flashinfer_gemm.utils import round_up

_MXFP8_BACKENDS = ("cutile", "cake", "cuda")
_MXFP8_OPTIONS = 128 << SIZE_SHIFT | MXFP8


def _check_batch(a: Tensor) -> None:
    check_tensor("a", a)
    if a.ndim != 3:
        raise ValueError(f"a must have the shape [B, M, K], not {tuple(a.shape)}")


def _masked(
    a: Tensor, mask: Tensor, global_scale: Tensor | float | None, options: int
) -> tuple[Tensor, Tensor]:
    _check_batch(a)
    check_tensor("mask", mask)
    values, scales = quantize_masked(a, mask, global_scale, options | NAMED_A | MASKED)
    batch, rows, row_bytes = values.shape
    tile_bytes = 128 if values.dtype == torch.float8_e4m3fn else 32  # Of four blocks.
    down, across = round_up(rows, 128) // 128, round_up(row_bytes, tile_bytes) // tile_bytes
    # One view in place of a reshape and a permutation saves the host a microsecond.
    strides = (16, 4, across * 512, 1, 512, down * across * 512)
    return values.permute(1, 2, 0), scales.as_strided((32, 4, down, 4, across, batch), strides)


def nvfp4_batched_quantize(
    a: Tensor, a_global_sf: Tensor | float, sf_vec_size: int = 16, nvfp4_4over6: object = ...
) -> tuple[Tensor, ...]:
    """Quantizes to NVFP4, with one global scale or one for each matrix.

    Returns uint8 ``[B, M, K/2]`` values, and uint8 scales with a row for each matrix.
    """
    options = nvfp4_options("a_global_sf", a_global_sf, sf_vec_size, nvfp4_4over6)
    _check_batch(a)
    return quantize(a, a_global_sf, options | NAMED_A | BATCHED)


def scaled_fp4_grouped_quantize(
    a: Tensor, mask: Tensor, a_global_sf: Tensor | float, nvfp4_4over6: object = ...
) -> tuple[Tensor, Tensor]:
    """Quantizes the rows that count to NVFP4: uint8 ``[M, K/2, B]`` values and e4m3 scales."""
    options = nvfp4_options("a_global_sf", a_global_sf, 16, nvfp4_4over6)
    return _masked(a, mask, a_global_sf, options)


def silu_and_mul_scaled_nvfp4_experts_quantize(
    a: Tensor, mask: Tensor, a_global_sf: Tensor | float, nvfp4_4over6: object = ...
) -> tuple[Tensor, Tensor]:
    """Like `scaled_fp4_grouped_quantize`, for ``silu(a[..., :K]) * a[..., K:]``."""
    options = nvfp4_options("a_global_sf", a_global_sf, 16, nvfp4_4over6)
    return _masked(a, mask, a_global_sf, options | GATED)


def mxfp8_grouped_quantize(
    a: Tensor, mask: Tensor, backend: str = "cutile"
) -> tuple[Tensor, Tensor]:
    """Quantizes the rows that count to MXFP8, padding each with zeros to a multiple of 128.

    Returns e4m3 ``[M, padded K, B]`` values and uint8 scales.
    """
    if backend not in _MXFP8_BACKENDS:
        raise unknown_backend(backend, _MXFP8_BACKENDS)
    return _masked(a, mask, None, _MXFP8_OPTIONS)


def silu_and_mul_mxfp8_experts_quantize(
    a: Tensor, mask: Tensor, *, enable_pdl: bool | None = None
) -> tuple[Tensor, Tensor]:
    """Like `mxfp8_grouped_quantize`, for ``silu(a[..., :K]) * a[..., K:]``."""
    pdl = 0 if enable_pdl is None else pdl_option(enable_pdl)
    return _masked(a, mask, None, _MXFP8_OPTIONS | GATED | pdl)
