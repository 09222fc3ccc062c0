"""FP8 products with one scale per tensor or per group."""

from typing import Any

import torch
from torch import Tensor

from flashinfer_gemm.gemm.arguments import operator, result_dtype, shape_of, unknown_backend
from flashinfer_gemm.gemm.call import GlobalScale
from flashinfer_gemm.gemm.dispatch import multiply
from flashinfer_gemm.quantization import fp8_quantize_per_group, fp8_quantize_per_token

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
_BLOCKSCALE_BACKENDS = ("auto", "specialized", "deepgemm")

_GRANULARITIES = ((1, 128, 128), (128, 128, 128), (1, 1, 128), (128, 1, 128))
# The values of scale_major_mode that each backend takes.
_MODES: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(_GROUPWISE_BACKENDS, ("K", "MN")),
    "cutile": (None, "K", "MN"),
    "trtllm": (None, "MN"),
}
_GROUP_SCALE_FLAGS: dict[tuple[str, str | None, tuple[int, ...]], str] = {
    (backend, mode, granularity): " a_scale_per_128_rows" * (granularity[0] == 128)
    + (" b_scale_per_128_rows" if granularity[1] == 128 else " b_scale_per_row")
    + " scales_trtllm" * (backend == "trtllm")
    + " scales_mn" * (mode == "MN")
    for backend, modes in _MODES.items()
    for mode in modes
    for granularity in _GRANULARITIES
}


def group_scale_flags(backend: str, mode: str | None, granularity: tuple[int, int, int]) -> str:
    """Returns the flags that say how a backend of `gemm_fp8_nt_groupwise` lays out its scales."""
    flags = _GROUP_SCALE_FLAGS.get((backend, mode, tuple(granularity)))
    if flags is not None:
        return flags
    if backend not in _GROUPWISE_BACKENDS:
        raise unknown_backend(backend, _GROUPWISE_BACKENDS)
    if mode not in _MODES[backend]:
        raise ValueError(
            f"scale_major_mode must be one of {_MODES[backend]} for this backend, not {mode!r}"
        )
    raise ValueError(f"scale_granularity_mnk must be one of {_GRANULARITIES}, not {granularity!r}")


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
    flags = group_scale_flags(backend, scale_major_mode, scale_granularity_mnk)
    if mma_sm not in (1, 2):
        raise ValueError(f"mma_sm must be 1 or 2, not {mma_sm!r}")
    options = "gemm_fp8_nt_groupwise groupwise" + flags
    dtype = getattr(out, "dtype", out_dtype or torch.bfloat16)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, a_scale, b_scale, None, bias
    )


@operator(())
def gemm_fp8_nt_blockscaled(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    scale_major_mode: str | None = "MN",
    mma_sm: int = 1,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    **keywords: Any,
) -> Tensor:
    """Is `gemm_fp8_nt_groupwise` with one scale for each 128 x 128 block of both operands."""
    return gemm_fp8_nt_groupwise(
        a,
        b,
        a_scale,
        b_scale,
        scale_major_mode,
        mma_sm,
        (128, 128, 128),
        out,
        out_dtype,
        **keywords,
    )


def _quantize_blocks(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Quantizes each 128 x 128 block of a weight as if it were one token."""
    n, k = weight.shape
    if n % 128 or k % 128:
        weight = torch.nn.functional.pad(weight, (0, -k % 128, 0, -n % 128))
    blocks = weight.unflatten(1, (-1, 128)).unflatten(0, (-1, 128)).transpose(1, 2)
    values, scales = fp8_quantize_per_token(blocks.flatten(2).contiguous())
    return values.view(blocks.shape).transpose(1, 2).reshape(weight.shape)[:n, :k], scales[..., 0]


def _with_group_scales(name: str, values: Tensor, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns an FP8 matrix with its scales, and quantizes one that has 16 bits."""
    shape_of(name, values, 2)
    if values.dtype not in (torch.bfloat16, torch.float16):
        if values.itemsize != 1:
            raise ValueError(f"{name} must be FP8, bfloat16 or float16, not {values.dtype}")
        if scales is None:
            raise ValueError(f"{name}_scale is required when {name} is FP8")
        return values, scales
    if scales is not None:
        raise ValueError(f"{name}_scale must be None, since {name} is {values.dtype} and not FP8")
    if name == "weight":
        return _quantize_blocks(values)
    values, scales = fp8_quantize_per_group(values, column_major_scales=True)
    return values, scales


def _rows_first(scales: Tensor, m: int) -> Tensor:
    """FlashInfer's kernel reads their memory as ``[K/128, M]``, whatever their shape says."""
    rows, _ = shape_of("input_scale", scales, 2)
    if rows != m or (scales.stride(0) != 1 and min(scales.shape) > 1):
        scales = scales.T
    if scales.shape[0] != m or (scales.stride(0) != 1 and min(scales.shape) > 1):
        raise ValueError(
            f"input_scale must be a row-major [K/128, M] tensor or its .T, where input has "
            f"M = {m}; store [M, K/128] scales s as s.T.contiguous()"
        )
    return scales


@operator(_BLOCKSCALE_BACKENDS)
def fp8_blockscale_gemm_sm90(
    input: Tensor,
    weight: Tensor,
    input_scale: Tensor | None = None,
    weight_scale: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    backend: str = "auto",
    batch_invariant: bool = False,
    bias: Tensor | None = None,
    enable_pdl: bool | None = True,
    skip_check: bool = False,
) -> Tensor:
    """Computes ``input @ weight.T`` in FP8 with a scale for each 128 values along K, on any GPU.

    An operand of 16 bits has no scales, and is quantized on every call. ``input_scale`` is a
    row-major ``[K/128, M]`` tensor or its ``.T``, and ``weight_scale`` is ``[N/128, K/128]`` or
    ``[N, K/128]``.
    """
    if backend not in _BLOCKSCALE_BACKENDS:
        raise unknown_backend(backend, _BLOCKSCALE_BACKENDS)
    b, b_scale = _with_group_scales("weight", weight, weight_scale)
    a, a_scale = _with_group_scales("input", input, input_scale)
    if input_scale is not None:
        a_scale = _rows_first(input_scale, a.shape[0])
    options, dtype = "fp8_blockscale_gemm_sm90 groupwise", result_dtype(out, out_dtype)
    return multiply(
        options, dtype, batch_invariant, enable_pdl, out, a, b, a_scale, b_scale, None, bias
    )
