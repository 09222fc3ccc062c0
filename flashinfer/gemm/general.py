"""Every format and every part of the epilogue behind one function, for the package's own layers."""

import operator

import torch
from torch import Tensor

from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply


def matmul(
    format: str,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    *,
    alpha: GlobalScale | None = None,
    alpha2: GlobalScale | None = None,
    row_scales: Tensor | None = None,
    column_scales: Tensor | None = None,
    bias: Tensor | None = None,
    offsets: Tensor | None = None,
    a_rows: Tensor | None = None,
    n: int | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    batch_invariant: bool = False,
    enable_pdl: bool | None = True,
) -> Tensor:
    """Computes ``alpha * alpha2 * row_scales[:, None] * column_scales * (a @ b.T) + bias``.

    ``format`` is a name from ``csrc/gemm/operand.h``. ``a`` is ``[..., K]``, and its M rows are
    evenly spaced. ``b`` is ``[N, K]`` or packed. ``a_scale`` and ``b_scale`` are the format's block
    scales: bytes in the 128x4 layout, packed, or float32 ``[M, K/128]`` and ``[N/128, K/128]`` or
    ``[N, K/128]``. The other scales are float32. ``bias`` has the dtype of the result, which is by
    default that of ``out`` or of a 16-bit ``a``.

    With ``offsets``, which is int32 ``[E + 1]``, the rows from ``offsets[e]`` up to
    ``offsets[e + 1]`` meet the weights ``b[e]``, and other rows of the result are not written.
    ``b`` and ``b_scale`` then have E as a first dimension, and ``alpha``, ``alpha2``,
    ``column_scales`` and ``bias`` may have. With ``a_rows`` too, which is int32 ``[M]``, row
    ``m`` of the product takes the row ``a_rows[m]`` of ``a`` and of ``a_scale``.

    Packed weights know N only to a multiple of 16. For any other N, give ``n``.
    """
    if out_dtype is None:
        half = getattr(a if out is None else out, "dtype", None) is torch.float16
        out_dtype = torch.float16 if half else torch.bfloat16
    options = f"matmul {format}" if offsets is None else f"matmul {format} grouped"
    if n is not None:
        options += f" n={operator.index(n)}"  # That makes a traced size a constant.
    return multiply(
        options, out_dtype, batch_invariant, enable_pdl, out, a, b,
        a_scale, b_scale, alpha, bias, offsets, alpha2, row_scales, column_scales, a_rows,
    )  # fmt: skip
