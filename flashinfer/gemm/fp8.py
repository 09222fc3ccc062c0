"""FP8 products with one scale per tensor or per group."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm import call
from flashinfer_gemm.gemm.arguments import operator, shape_of, unknown_backend
from flashinfer_gemm.gemm.dispatch import multiply

_MM_BACKENDS = (
    "trtllm_low_latency",
    "auto",
    "cublas",
    "cudnn",
    "cutlass",
    "cutedsl_low_latency",
    "cake",
)
_BMM_BACKENDS = ("cublas", "auto", "cudnn", "cutlass", "cute-dsl")
_GROUPWISE_BACKENDS = ("cutlass", "auto", "trtllm", "cutile", "cute-dsl", "specialized")

_MM_PLAIN = call.MM_FP8 | call.PDL
_MM_PREPARED = _MM_PLAIN | call.SHUFFLED
_GRANULARITIES = {
    (1, 128, 128): call.B_SCALE_PER_128_ROWS,
    (128, 128, 128): call.A_SCALE_PER_128_ROWS | call.B_SCALE_PER_128_ROWS,
    (1, 1, 128): 0,
    (128, 1, 128): call.A_SCALE_PER_128_ROWS,
}


@operator(_MM_BACKENDS)
def mm_fp8(
    a: Tensor,
    b: Tensor,
    alpha: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    backend: str = "trtllm_low_latency",
    *,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ w.T`` for e4m3 or e5m2 ``a`` of ``[M, K]`` and ``w`` of ``[N, K]``.

    ``b`` is ``prepare_low_latency_gemm_weights(w)`` for the default backend, either form for
    ``"auto"``, and ``w`` for the others. ``alpha`` is one float32 on the device.
    """
    if backend == "trtllm_low_latency":
        if getattr(b, "ndim", 3) == 2:
            raise ValueError(
                "b must come from prepare_low_latency_gemm_weights for "
                "backend='trtllm_low_latency'; backend='auto' takes a plain [N, K] weight"
            )
        options = _MM_PREPARED
    elif backend in _MM_BACKENDS:
        options = _MM_PREPARED if backend == "auto" and getattr(b, "ndim", 2) == 3 else _MM_PLAIN
    else:
        raise unknown_backend(backend, _MM_BACKENDS)
    return multiply(a, b, None, None, alpha, None, out, out_dtype, options)


@operator(_BMM_BACKENDS)
def bmm_fp8(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    dtype: torch.dtype,
    out: Tensor | None = None,
    backend: str = "cublas",
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``A_scale * B_scale * A @ B + bias`` for a batch of e4m3 or e5m2 matrices.

    ``A`` is ``[batch, M, K]`` and ``B`` is ``[batch, K, N]``, both contiguous along K. Each scale
    is one float32 on the device, and ``bias`` is ``[N]`` of ``dtype``.
    """
    if backend not in _BMM_BACKENDS:
        raise unknown_backend(backend, _BMM_BACKENDS)
    options = call.BMM_FP8 | call.PDL | (call.BATCH_INVARIANT if batch_invariant else 0)
    return multiply(A, B, A_scale, B_scale, None, bias, out, dtype, options)


def _trtllm_scale_options(a_scale: Tensor, b_scale: Tensor, groups: int) -> int:
    """TRT-LLM stores ``[K/128, M]`` and ``[N/128, K/128]``; callers pass those or their ``.T``."""
    a_stored = shape_of("a_scale", a_scale, 2)[0] == groups and a_scale.is_contiguous()
    b_stored = shape_of("b_scale", b_scale, 2)[1] == groups and b_scale.is_contiguous()
    return (call.A_SCALE_TRANSPOSED if a_stored else 0) | (
        0 if b_stored else call.B_SCALE_TRANSPOSED
    )


@operator(_GROUPWISE_BACKENDS)
def gemm_fp8_nt_groupwise(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    scale_major_mode: str | None = None,
    mma_sm: int = 1,
    scale_granularity_mnk: tuple[int, int, int] = (1, 128, 128),
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    backend: str = "cutlass",
    *,
    batch_invariant: bool = False,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``a @ b.T`` for FP8 ``[M, K]`` and ``[N, K]`` with a float32 scale per group.

    With ``scale_major_mode="K"`` the scales are ``[M, K/128]`` and ``[ceil(N/128), K/128]``; with
    ``"MN"`` they have the transposed shapes. The dtype of ``out`` wins over ``out_dtype``.
    """
    if backend not in _GROUPWISE_BACKENDS:
        raise unknown_backend(backend, _GROUPWISE_BACKENDS)
    if mma_sm not in (1, 2):
        raise ValueError(f"mma_sm must be 1 or 2, not {mma_sm!r}")
    options = _GRANULARITIES.get(tuple(scale_granularity_mnk))  # type: ignore[arg-type]
    if options is None:
        raise ValueError(
            f"scale_granularity_mnk must be one of {list(_GRANULARITIES)}, "
            f"not {scale_granularity_mnk!r}"
        )
    if backend == "trtllm":
        if scale_major_mode not in (None, "MN"):
            raise ValueError(
                f"scale_major_mode must be None or 'MN' for backend='trtllm', which has a layout "
                f"of its own, not {scale_major_mode!r}"
            )
        options |= _trtllm_scale_options(a_scale, b_scale, shape_of("a", a, 2)[1] // 128)
    elif scale_major_mode == "MN":
        options |= call.A_SCALE_TRANSPOSED | call.B_SCALE_TRANSPOSED
    elif scale_major_mode != "K" and (scale_major_mode, backend) != (None, "cutile"):
        raise ValueError(f"scale_major_mode must be 'K' or 'MN', not {scale_major_mode!r}")
    options |= call.GROUPWISE | call.PDL | (call.BATCH_INVARIANT if batch_invariant else 0)
    dtype = getattr(out, "dtype", out_dtype or torch.bfloat16)
    return multiply(a, b, a_scale, b_scale, None, None, out, dtype, options)
