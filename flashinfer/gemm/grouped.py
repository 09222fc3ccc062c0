"""Products in which each run of rows has weights of its own, as the experts of a mixture do.

In all of them ``a`` is ``[M, K]``, ``b`` is ``[E, N, K]`` and ``m_indptr`` is int32 ``[E + 1]`` on
the GPU. The rows from ``m_indptr[e]`` up to ``m_indptr[e + 1]`` are multiplied by ``b[e].T``, and
other rows of the result are not written. The keywords that choose among FlashInfer's kernels, such
as ``tactic`` and ``tile_n``, have no effect.
"""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, result_dtype, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply
from flashinfer_gemm.gemm.fp8 import group_scale_flags

_BACKENDS = ("cudnn", "auto")
_GROUPWISE_BACKENDS = ("trtllm", "cutile", "auto")


def _check_backend(backend: str) -> None:
    if backend not in _BACKENDS:
        raise unknown_backend(backend, _BACKENDS)


@operator(_BACKENDS)
def grouped_mm_fp8(
    a: Tensor,
    b: Tensor,
    m_indptr: Tensor,
    alpha: GlobalScale | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    backend: str = "cudnn",
    tactic: int = -1,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Multiplies groups of e4m3 or e5m2 rows. ``alpha`` is a number, or holds 1 or E."""
    _check_backend(backend)
    options, dtype = "grouped_mm_fp8 fp8 grouped", getattr(out, "dtype", out_dtype)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, None, None, alpha, bias, m_indptr
    )


@operator(_BACKENDS)
def grouped_mm_mxfp8(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    m_indptr: Tensor,
    out: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    backend: str = "cudnn",
    tactic: int = -1,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Multiplies groups of MXFP8 rows. All of ``a`` has one 128x4 layout, and each weight one."""
    _check_backend(backend)
    options, dtype = "grouped_mm_mxfp8 mxfp8 grouped", getattr(out, "dtype", out_dtype)
    inputs = a, b, a_descale, b_descale, None, bias, m_indptr
    return multiply(options, dtype, batch_invariant, enable_pdl, out, *inputs)


@operator(_BACKENDS)
def grouped_mm_fp4(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    m_indptr: Tensor,
    alpha: GlobalScale | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    block_size: int = 16,
    *,
    backend: str = "cudnn",
    tactic: int = -1,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Is `grouped_mm_mxfp8` for NVFP4, or for MXFP4 with ``block_size=32``, with an ``alpha``."""
    _check_backend(backend)
    if block_size not in (16, 32):
        raise ValueError(f"block_size must be 16 for NVFP4 or 32 for MXFP4, not {block_size!r}")
    options = "grouped_mm_fp4 nvfp4 grouped" if block_size == 16 else "grouped_mm_fp4 mxfp4 grouped"
    dtype = getattr(out, "dtype", out_dtype)
    inputs = a, b, a_descale, b_descale, alpha, bias, m_indptr
    return multiply(options, dtype, batch_invariant, enable_pdl, out, *inputs)


@operator(_GROUPWISE_BACKENDS)
def group_gemm_fp8_nt_groupwise(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    m_indptr: Tensor,
    scale_granularity_mnk: tuple[int, int, int] = (1, 128, 128),
    scale_major_mode: str | None = "MN",
    mma_sm: int = 1,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    backend: str = "trtllm",
    segment_alignment: int = 1,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Multiplies groups of FP8 rows, with the float scales of `gemm_fp8_nt_groupwise`.

    ``b_scale`` has E as a further first dimension. Every backend has the layout of the mode.
    """
    if backend not in _GROUPWISE_BACKENDS:
        raise unknown_backend(backend, _GROUPWISE_BACKENDS)
    layout = "cutile" if backend == "cutile" else "cutlass"
    flags = group_scale_flags(layout, scale_major_mode, scale_granularity_mnk)
    options, dtype = (
        "group_gemm_fp8_nt_groupwise groupwise grouped" + flags,
        result_dtype(out, out_dtype),
    )
    inputs = a, b, a_scale, b_scale, None, bias, m_indptr
    return multiply(options, dtype, batch_invariant, enable_pdl, out, *inputs)


def _with_room(a_scale: Tensor, a: Tensor, m_indptr: Tensor) -> Tensor:
    """Adds NaN scales up to the most that any ``m_indptr`` could need, which only the GPU knows."""
    if not all(isinstance(each, Tensor) and each.ndim for each in (a_scale, a, m_indptr)):
        return a_scale  # The binding says what is wrong.
    rows, m = a_scale.shape[0], a.shape[0]
    missing = (m + 127 * (m_indptr.shape[0] - 1)) // 128 * 128 - rows
    if missing <= 0 or a_scale.ndim != 2 or rows < m or rows % 128 or a_scale.itemsize != 1:
        return a_scale
    codes = a_scale if a_scale.dtype == torch.uint8 else a_scale.view(torch.uint8)
    return torch.nn.functional.pad(codes, (0, 0, 0, missing), value=0xFF)


@operator(())
def group_gemm_mxfp8_mxfp4_nt_groupwise(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    m_indptr: Tensor,
    mma_sm: int = 1,
    tile_m: int = 128,
    tile_n: int = 128,
    tile_k: int = 128,
    swap_ab: bool = True,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Multiplies groups of MXFP8 rows by MXFP4 weights.

    Each weight and each group of rows has a 128x4 layout of its own. That of group ``e`` starts at
    the row ``(m_indptr[e] + 127 * e) // 128 * 128`` of ``a_scale``.
    """
    options = "group_gemm_mxfp8_mxfp4_nt_groupwise mxfp8_mxfp4 grouped a_scale_per_group"
    inputs = a, b, _with_room(a_scale, a, m_indptr), b_scale, None, bias, m_indptr
    return multiply(
        options, result_dtype(out, out_dtype), batch_invariant, enable_pdl, out, *inputs
    )


group_gemm_mxfp4_nt_groupwise = group_gemm_mxfp8_mxfp4_nt_groupwise


@operator(())
def group_gemm_nvfp4_nt_groupwise(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    m_indptr: Tensor,
    alpha: GlobalScale | None = None,
    tile_m: int = 128,
    tile_n: int = 128,
    tile_k: int = 128,
    swap_ab: bool = True,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Is `group_gemm_mxfp8_mxfp4_nt_groupwise` for NVFP4. ``alpha`` is a number, or has 1 or E."""
    options = "group_gemm_nvfp4_nt_groupwise nvfp4 grouped a_scale_per_group"
    inputs = a, b, _with_room(a_scale, a, m_indptr), b_scale, alpha, bias, m_indptr
    return multiply(
        options, result_dtype(out, out_dtype), batch_invariant, enable_pdl, out, *inputs
    )
