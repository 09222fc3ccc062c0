"""Products of two block-scaled operands: NVFP4, MXFP4 and MXFP8."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, shape_of, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply
from flashinfer_gemm.quantization.arguments import check_tensor
from flashinfer_gemm.quantization.layouts import (
    block_scale_interleave,
    linear_scales,
    padded_scale_shape,
)
from flashinfer_gemm.tllm_enums import SfLayout

# Each backend's name stands for the layout of the weights that FlashInfer's kernels take.
_FP4_BACKENDS = {
    **dict.fromkeys(
        ("auto", "cudnn", "cutlass", "cute-dsl", "cutedsl_low_latency", "b12x", "cake"), ""
    ),
    "trtllm": " shuffled",
}
_MXFP8_BACKENDS = {**_FP4_BACKENDS, "specialized": ""}
_BMM_BACKENDS = ("auto", "cudnn", "cutlass", "cute-dsl")

_NVFP4, _MXFP4 = (
    f"mm_fp4 {name} transposed b_scale_transposed alpha_per_row" for name in ("nvfp4", "mxfp4")
)


@operator(_FP4_BACKENDS)
def mm_fp4(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    alpha: GlobalScale | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    block_size: int = 16,
    use_8x4_sf_layout: bool = False,
    backend: str = "auto",
    use_nvfp4: bool = True,
    enable_pdl: bool | None = True,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ b`` for NVFP4, or for MXFP4 with ``use_nvfp4=False, block_size=32``.

    ``a`` is ``[M, K/2]`` and ``b`` is the transpose of a quantized ``[N, K/2]`` weight, shuffled if
    ``backend="trtllm"``. The scales are in the 128x4 layout, or those of ``a`` in 8x4. ``alpha``
    is a number, or holds 1 or M. The dtype of ``out`` wins over ``out_dtype``.
    """
    layout = _FP4_BACKENDS.get(backend)
    if layout is None:
        raise unknown_backend(backend, _FP4_BACKENDS)
    if block_size != (16 if use_nvfp4 else 32):
        raise ValueError(
            f"block_size must be 16 with use_nvfp4=True and 32 with use_nvfp4=False, "
            f"not {block_size!r} with use_nvfp4={use_nvfp4!r}"
        )
    options = (_NVFP4 if use_nvfp4 else _MXFP4) + layout
    if use_8x4_sf_layout:
        options += " a_scale_8x4"
    dtype = getattr(out, "dtype", out_dtype)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, a_descale, b_descale, alpha, bias
    )


@operator(_MXFP8_BACKENDS)
def mm_mxfp8(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    out: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    use_8x4_sf_layout: bool = False,
    backend: str = "auto",
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``a @ b`` for MXFP8.

    ``a`` is ``[M, K]`` and ``b`` is the transpose of a quantized ``[N, K]`` weight, shuffled if
    ``backend="trtllm"``. The scales are one-dimensional, in the 128x4 layout or those of ``a`` in
    8x4.
    """
    layout = _MXFP8_BACKENDS.get(backend)
    if layout is None:
        raise unknown_backend(backend, _MXFP8_BACKENDS)
    options = "mm_mxfp8 mxfp8 transposed flat_scales" + layout
    if use_8x4_sf_layout:
        options += " a_scale_8x4"
    return multiply(
        options, out_dtype, batch_invariant, enable_pdl, out, a, b, a_descale, b_descale, None, bias
    )


@operator(())
def mm_mxfp8_mxfp4(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    alpha: GlobalScale | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = None,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ b`` for MXFP8 ``a`` of ``[M, K]`` and an MXFP4 weight.

    ``b`` is the transpose of the quantized ``[N, K/2]`` weight. Both scales are in the 128x4
    layout, as the quantizers return them.
    """
    options = "mm_mxfp8_mxfp4 mxfp8_mxfp4 transposed"
    inputs = a, b, a_descale, b_descale, alpha, bias
    return multiply(options, out_dtype, batch_invariant, enable_pdl, out, *inputs)


def _for_each_matrix(name: str, scales: Tensor, batch: int, rows: int, k: int) -> Tensor:
    """Gives each matrix a 128x4 layout of its own, if the scales have one for all their rows."""
    check_tensor(name, scales)
    if scales.ndim != 1 or batch == 1 or rows % 128 == 0:
        return scales
    height, width = padded_scale_shape(SfLayout.layout_128x4, batch * rows, k // 32)
    if scales.shape[0] != height * width or scales.itemsize != 1:
        raise ValueError(
            f"{name} must hold the {height} x {width} swizzled bytes that mxfp8_quantize gives the "
            f"whole batch, or a row of them for each matrix; it is {scales.dtype} of size "
            f"{list(scales.shape)}"
        )
    linear = linear_scales(scales, SfLayout.layout_128x4, batch * rows, k // 32)
    return block_scale_interleave(linear.unflatten(0, (batch, rows)))


@operator(_BMM_BACKENDS)
def bmm_mxfp8(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    dtype: torch.dtype,
    out: Tensor | None = None,
    backend: str = "auto",
    out_scale: None = None,
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``A @ B`` for a batch of MXFP8 matrices.

    ``A`` is ``[batch, M, K]`` and ``B`` is the ``.mT`` of a quantized ``[batch, N, K]`` weight. The
    scales are as ``mxfp8_quantize`` returns them for those two tensors. They may also be
    ``[batch, -1]``, with the scales of each matrix quantized on its own.
    """
    if backend not in _BMM_BACKENDS:
        raise unknown_backend(backend, _BMM_BACKENDS)
    if out_scale is not None:
        raise ValueError("out_scale must be None: the result is bf16 or fp16, and never MXFP8")
    (batch, m, k), n = shape_of("A", A, 3), shape_of("B", B, 3)[2]
    A_scale = _for_each_matrix("A_scale", A_scale, batch, m, k)
    B_scale = _for_each_matrix("B_scale", B_scale, batch, n, k)
    options = "bmm_mxfp8 mxfp8 batched transposed"
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, A, B, A_scale, B_scale, None, bias
    )
