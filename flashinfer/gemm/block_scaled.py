"""Products of two block-scaled operands: NVFP4, MXFP4 and MXFP8."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm import call
from flashinfer_gemm.gemm.arguments import operator, unknown_backend
from flashinfer_gemm.gemm.dispatch import multiply

# Each backend's name stands for the layout of the weights that FlashInfer's kernels take.
_FP4_BACKENDS = {
    **dict.fromkeys(
        ("auto", "cudnn", "cutlass", "cute-dsl", "cutedsl_low_latency", "b12x", "cake"), 0
    ),
    "trtllm": call.SHUFFLED,
}
_MXFP8_BACKENDS = {**_FP4_BACKENDS, "specialized": 0}


@operator(_FP4_BACKENDS)
def mm_fp4(
    a: Tensor,
    b: Tensor,
    a_descale: Tensor,
    b_descale: Tensor,
    alpha: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    block_size: int = 16,
    use_8x4_sf_layout: bool = False,
    backend: str = "auto",
    use_nvfp4: bool = True,
    enable_pdl: bool | None = True,
    *,
    batch_invariant: bool = False,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ b`` for NVFP4, or for MXFP4 with ``use_nvfp4=False, block_size=32``.

    ``a`` is ``[M, K/2]`` and ``b`` is the transpose of a quantized ``[N, K/2]`` weight, shuffled if
    ``backend="trtllm"``. The scales are in the 128x4 layout, or those of ``a`` in 8x4. ``alpha``
    holds 1 or M float32. The dtype of ``out`` wins over ``out_dtype``.
    """
    options = _FP4_BACKENDS.get(backend)
    if options is None:
        raise unknown_backend(backend, _FP4_BACKENDS)
    if block_size != (16 if use_nvfp4 else 32):
        raise ValueError(
            f"block_size must be 16 with use_nvfp4=True and 32 with use_nvfp4=False, "
            f"not {block_size!r} with use_nvfp4={use_nvfp4!r}"
        )
    options |= call.MM_NVFP4 if use_nvfp4 else call.MM_MXFP4
    if enable_pdl or enable_pdl is None:
        options |= call.PDL
    if use_8x4_sf_layout:
        options |= call.A_SCALE_8X4
    if batch_invariant:
        options |= call.BATCH_INVARIANT
    dtype = getattr(out, "dtype", out_dtype)
    return multiply(a, b, a_descale, b_descale, alpha, None, out, dtype, options)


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
    skip_check: bool = False,
) -> Tensor:
    """Computes ``a @ b`` for MXFP8.

    ``a`` is ``[M, K]`` and ``b`` is the transpose of a quantized ``[N, K]`` weight, shuffled if
    ``backend="trtllm"``. The scales are one-dimensional, in the 128x4 layout or those of ``a`` in
    8x4.
    """
    options = _MXFP8_BACKENDS.get(backend)
    if options is None:
        raise unknown_backend(backend, _MXFP8_BACKENDS)
    options |= call.MM_MXFP8 | call.PDL
    if use_8x4_sf_layout:
        options |= call.A_SCALE_8X4
    if batch_invariant:
        options |= call.BATCH_INVARIANT
    return multiply(a, b, a_descale, b_descale, None, None, out, out_dtype, options)
