"""The product of bf16 activations and NVFP4 weights."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply
from flashinfer_gemm.gemm.weights import (
    BF16_FP4_BACKENDS,
    check_bf16_fp4_options,
    prepare_bf16_fp4_weights,
)


@operator(BF16_FP4_BACKENDS)
def mm_bf16_fp4(
    a: Tensor,
    b: Tensor,
    b_descale: Tensor,
    alpha: GlobalScale | None = None,
    *,
    backend: str,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
    block_size: int = 16,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ w.T`` for bf16 ``a`` of ``[M, K]`` and an NVFP4 ``w`` of ``[N, K]``.

    ``b``, ``b_descale`` and ``alpha`` come from `prepare_bf16_fp4_weights`. With
    ``backend="cute-dsl-native"`` they may also be unprepared, and are then prepared on every call.
    """
    check_bf16_fp4_options(backend, block_size)
    if getattr(b, "ndim", 3) == 2:
        if backend != "cute-dsl-native":
            raise ValueError(f"b must come from prepare_bf16_fp4_weights for backend={backend!r}")
        b, b_descale, alpha = prepare_bf16_fp4_weights(b, b_descale, alpha, backend=backend)
    dtype = out_dtype or (torch.bfloat16 if out is None else getattr(out, "dtype", torch.bfloat16))
    options = "mm_bf16_fp4 bf16_nvfp4"
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, None, b_descale, alpha, bias
    )
