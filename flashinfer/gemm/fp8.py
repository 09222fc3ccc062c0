"""FP8 products with one scale per tensor or per group."""

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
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

_GRANULARITIES = ((1, 128, 128), (128, 128, 128), (1, 1, 128), (128, 1, 128))
# The values of scale_major_mode that each backend takes.
_MODES: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(_GROUPWISE_BACKENDS, ("K", "MN")),
    "cutile": (None, "K", "MN"),
    "trtllm": (None, "MN"),
}
_GROUPWISE_OPTIONS: dict[tuple[str, str | None, tuple[int, ...]], str] = {
    (backend, mode, granularity): "gemm_fp8_nt_groupwise groupwise"
    + " a_scale_per_128_rows" * (granularity[0] == 128)
    + (" b_scale_per_128_rows" if granularity[1] == 128 else " b_scale_per_row")
    + " scales_trtllm" * (backend == "trtllm")
    + " scales_mn" * (mode == "MN")
    for backend, modes in _MODES.items()
    for mode in modes
    for granularity in _GRANULARITIES
}


def _unknown_groupwise(backend: str, mode: str | None, granularity: object) -> Exception:
    if backend not in _GROUPWISE_BACKENDS:
        return unknown_backend(backend, _GROUPWISE_BACKENDS)
    if mode not in _MODES[backend]:
        return ValueError(
            f"scale_major_mode must be one of {_MODES[backend]} for backend={backend!r}, "
            f"not {mode!r}"
        )
    return ValueError(f"scale_granularity_mnk must be one of {_GRANULARITIES}, not {granularity!r}")


@operator(_MM_BACKENDS)
def mm_fp8(
    a: Tensor,
    b: Tensor,
    alpha: GlobalScale | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    backend: str = "trtllm_low_latency",
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``alpha * a @ w.T`` for e4m3 or e5m2 ``a`` of ``[M, K]`` and ``w`` of ``[N, K]``.

    ``b`` is ``prepare_low_latency_gemm_weights(w)`` for the default backend, either form for
    ``"auto"``, and ``w`` for the others. ``alpha`` is a number or a tensor of one.
    """
    if backend == "trtllm_low_latency":
        if getattr(b, "ndim", 3) == 2:
            raise ValueError(
                "b must come from prepare_low_latency_gemm_weights for "
                "backend='trtllm_low_latency'; backend='auto' takes a plain [N, K] weight"
            )
        options = "mm_fp8 fp8 shuffled"
    elif backend in _MM_BACKENDS:
        prepared = backend == "auto" and getattr(b, "ndim", 2) == 3
        options = "mm_fp8 fp8 shuffled" if prepared else "mm_fp8 fp8"
    else:
        raise unknown_backend(backend, _MM_BACKENDS)
    return multiply(
        options, out_dtype, batch_invariant, enable_pdl, out, a, b, None, None, alpha, bias
    )


@operator(_BMM_BACKENDS)
def bmm_fp8(
    A: Tensor,
    B: Tensor,
    A_scale: GlobalScale,
    B_scale: GlobalScale,
    dtype: torch.dtype,
    out: Tensor | None = None,
    backend: str = "cublas",
    *,
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``A_scale * B_scale * A @ B + bias`` for a batch of e4m3 or e5m2 matrices.

    ``A`` is ``[batch, M, K]`` and ``B`` is ``[batch, K, N]``, both contiguous along K. Each scale
    is a number or a tensor of one, and ``bias`` is ``[N]`` of ``dtype``.
    """
    if backend not in _BMM_BACKENDS:
        raise unknown_backend(backend, _BMM_BACKENDS)
    if A_scale is None or B_scale is None:
        raise ValueError("A_scale and B_scale must each be a number or a tensor, not None")
    options = "bmm_fp8 fp8 batched transposed"
    return multiply(
        options,
        dtype,
        batch_invariant,
        enable_pdl,
        out,
        A,
        B,
        None,
        None,
        A_scale,
        bias,
        None,
        B_scale,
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
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``a @ b.T`` for FP8 ``[M, K]`` and ``[N, K]`` with a float scale per group.

    With ``scale_major_mode="K"`` the scales are ``[M, K/128]`` and ``[N/128, K/128]``, rounded up;
    with ``"MN"`` they have the transposed shapes. The dtype of ``out`` wins over ``out_dtype``.
    """
    options = _GROUPWISE_OPTIONS.get((backend, scale_major_mode, tuple(scale_granularity_mnk)))
    if options is None:
        raise _unknown_groupwise(backend, scale_major_mode, scale_granularity_mnk)
    if mma_sm not in (1, 2):
        raise ValueError(f"mma_sm must be 1 or 2, not {mma_sm!r}")
    dtype = out_dtype or torch.bfloat16
    if out is not None:
        dtype = getattr(out, "dtype", dtype)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, a_scale, b_scale, None, bias
    )
