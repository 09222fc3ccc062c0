"""Products of 16-bit activations and NVFP4 or FP8 weights."""

from collections.abc import Callable

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, result_dtype, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply
from flashinfer_gemm.gemm.weights import (
    BF16_FP4_BACKENDS,
    check_bf16_fp4_options,
    prepare_bf16_fp4_weights,
)

_FP8_BACKENDS = ("auto", "cute-dsl")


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
    options, dtype = "mm_bf16_fp4 bf16_nvfp4", result_dtype(out, out_dtype)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, None, b_descale, alpha, bias
    )


def _with_fp8_weights(tokens: str, token_dtype: torch.dtype) -> Callable[..., Tensor]:
    name = f"mm_{tokens}_fp8"
    options = f"{name} {tokens}_fp8"

    def mm(
        a: Tensor,
        b: Tensor,
        alpha: GlobalScale | None,
        *,
        bias: Tensor | None = None,
        out_dtype: torch.dtype | None = None,
        out: Tensor | None = None,
        backend: str = "auto",
        tactic: str | None = None,
        workspace: Tensor | None = None,
        batch_invariant: bool = False,
        enable_pdl: bool | None = True,
        skip_check: bool = False,
    ) -> Tensor:
        """Computes ``alpha * a @ b.T + bias`` for ``a`` of ``[..., K]``.

        ``b`` is e4m3 ``[N, K]``, and finite. ``tactic`` and ``workspace`` have no effect.
        """
        if backend not in _FP8_BACKENDS:
            raise unknown_backend(backend, _FP8_BACKENDS)
        dtype = out_dtype or getattr(out, "dtype", token_dtype)
        return multiply(
            options, dtype, batch_invariant, enable_pdl, out, a, b, None, None, alpha, bias
        )

    mm.__name__ = mm.__qualname__ = name
    return mm


mm_bf16_fp8 = operator(_FP8_BACKENDS)(_with_fp8_weights("bf16", torch.bfloat16))
mm_fp16_fp8 = operator(_FP8_BACKENDS)(_with_fp8_weights("fp16", torch.float16))


def mm_bf16_fp8_workspace_bytes(
    m: int, n: int, k: int, device: torch.device | None = None, tactic: str | None = None
) -> int:
    """Returns 0: a call takes what scratch memory it needs from PyTorch, not from its caller."""
    return 0


mm_fp16_fp8_workspace_bytes = mm_bf16_fp8_workspace_bytes
