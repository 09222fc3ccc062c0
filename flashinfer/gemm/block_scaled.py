"""Products of two block-scaled operands: NVFP4, MXFP4 and MXFP8."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply

# Each backend's name stands for the layout of the weights that FlashInfer's kernels take.
_FP4_BACKENDS = {
    **dict.fromkeys(
        ("auto", "cudnn", "cutlass", "cute-dsl", "cutedsl_low_latency", "b12x", "cake"), ""
    ),
    "trtllm": " shuffled",
}
_MXFP8_BACKENDS = {**_FP4_BACKENDS, "specialized": ""}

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
    dtype = out_dtype if out is None else getattr(out, "dtype", out_dtype)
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
