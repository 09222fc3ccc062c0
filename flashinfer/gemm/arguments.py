"""What the operators do to their arguments in Python. The binding checks all else."""

from collections.abc import Callable, Collection
from typing import Any, ParamSpec, Protocol, cast

import torch
from torch import Tensor

from flashinfer_gemm import arch
from flashinfer_gemm.gemm.call import PACKED_TILE_ROWS, Call, GlobalScale, traits_of
from flashinfer_gemm.gemm.modules import PORTABLE
from flashinfer_gemm.jit import spec
from flashinfer_gemm.quantization.arguments import check_tensor
from flashinfer_gemm.quantization.global_scale import for_kernel
from flashinfer_gemm.runtime import is_traced
from flashinfer_gemm.utils import BackendSupportedError

P = ParamSpec("P")

_OUT_DTYPES = (torch.bfloat16, torch.float16)


class Operator(Protocol[P]):
    """A GEMM, with FlashInfer's two queries. ``cc`` is a compute capability such as 90."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...

    def is_backend_supported(self, backend: str, cc: int | None = None) -> bool: ...

    def is_compute_capability_supported(self, cc: int) -> bool: ...


def _is_compute_capability_supported(cc: int) -> bool:
    # 9.0 or 9 would be taken for a GPU too old for any kernel.
    if not isinstance(cc, int) or cc < 10:
        raise ValueError(f"cc must be a whole number such as 90 for 9.0, not {cc!r}")
    return spec.modules()[PORTABLE].is_written_for(arch.Gpu(*divmod(cc, 10)))


def operator(backends: Collection[str]) -> Callable[[Callable[P, Tensor]], Operator[P]]:
    """Gives a function the queries of an `Operator`, without wrapping it."""

    def is_backend_supported(backend: str, cc: int | None = None) -> bool:
        return backend in backends and (cc is None or _is_compute_capability_supported(cc))

    def attach(function: Callable[P, Tensor]) -> Operator[P]:
        vars(function).update(
            is_backend_supported=is_backend_supported,
            is_compute_capability_supported=_is_compute_capability_supported,
        )
        return cast(Operator[P], function)

    return attach


def unknown_backend(backend: object, backends: Collection[str]) -> BackendSupportedError:
    """Returns the error for a name that is not one of ``backends``."""
    return BackendSupportedError(
        f"backend must be one of {', '.join(map(repr, backends))}, not {backend!r}"
    )


def shape_of(name: str, tensor: Tensor, rank: int) -> torch.Size:
    """Returns the shape of a tensor that must have ``rank`` dimensions."""
    check_tensor(name, tensor)
    shape = tensor.shape
    if len(shape) != rank:
        raise ValueError(f"{name} must have {rank} dimensions, not {len(shape)}")
    return shape


def check_on_gpu(name: str, tensor: Tensor) -> None:
    """Lets a traced call pass, since a model may be exported on a machine without a GPU."""
    if not (tensor.is_cuda or is_traced()):
        raise ValueError(f"{name} must be a CUDA tensor")


def result_dtype(out: Tensor | None, out_dtype: torch.dtype | None) -> torch.dtype:
    """Returns the dtype that was asked for, or else that of ``out``, or else bf16."""
    dtype: torch.dtype = out_dtype or getattr(out, "dtype", torch.bfloat16)
    return dtype


def _result_shape(a: Tensor, b: Tensor, a_rows: Tensor | None, options: str) -> tuple[int, ...]:
    traits, words = traits_of(options), options.split()
    a_name, b_name = traits.name_of("a"), traits.name_of("b")
    check_tensor(a_name, a)
    check_tensor(b_name, b)
    rows = shape_of(a_name, a, max(a.ndim, 1) if traits.any_rank else 2 + ("batched" in words))[:-1]
    if a_rows is not None:
        rows = shape_of("a_rows", a_rows, 1)
    for word in words:
        if word.startswith("n="):
            return *rows, int(word[2:])
    rank = 3 if "batched" in words or "grouped" in words else 2
    if "transposed" in words:
        return *rows, shape_of(b_name, b, rank)[-1]
    # Both prepared forms of a weight have one more dimension. The binding knows which is due.
    if b.ndim == rank + 1:
        return *rows, b.shape[-2] if "shuffled" in words else b.shape[-3] * PACKED_TILE_ROWS
    return *rows, shape_of(b_name, b, rank)[-2]


def check_result(
    a: Tensor,
    b: Tensor,
    a_rows: Tensor | None,
    out: Tensor | None,
    dtype: torch.dtype,
    options: str,
) -> tuple[int, ...]:
    """Returns the shape of the result, once ``dtype`` and any ``out`` are known to suit it."""
    shape = _result_shape(a, b, a_rows, options)
    a_name, dtype_name = traits_of(options).name_of("a"), traits_of(options).name_of("out_dtype")
    if out is not None:
        check_tensor("out", out)
        if out.dtype != dtype:
            raise ValueError(f"out is {out.dtype} but {dtype_name} is {dtype!r}")
        if out.shape != shape:
            raise ValueError(f"out must have the size {list(shape)}, not {list(out.shape)}")
        if out.requires_grad and torch.is_grad_enabled():
            raise ValueError("out requires a gradient, but these operators have none")
    if dtype not in _OUT_DTYPES:
        name = dtype_name if out is None else "out"
        raise ValueError(f"{name} must be torch.bfloat16 or torch.float16, not {dtype!r}")
    check_on_gpu(a_name, a)
    if out is not None and out.device != a.device:
        raise ValueError(f"out must be on the CUDA device {a.device}; it is on {out.device}")
    return shape


def _global_scale(name: str, scale: Any, a: Tensor, traced: bool) -> GlobalScale | None:
    if scale is None:
        return None
    # Integers in a tensor are likelier to be the bytes of block scales, passed in the wrong place.
    if isinstance(scale, Tensor) and not scale.is_floating_point():
        raise ValueError(f"{name} must have a floating-point dtype, not {scale.dtype}")
    if isinstance(scale, bool):
        raise ValueError(f"{name} must be a number or a tensor, not {scale}")
    tensor, number = for_kernel(name, scale, a.device)
    if tensor is not None:
        return tensor
    return a.new_full((), number, dtype=torch.float32) if traced else number


def _group_scales(scales: Any) -> Any:
    return scales.float() if isinstance(scales, Tensor) and scales.is_floating_point() else scales


def convert_scales(call: Call, traced: bool) -> Call:
    """Brings the scales that are floats into the forms that the binding takes."""
    options, out, a, b, a_scale, b_scale, alpha, bias, offsets, alpha2, *others = call
    traits = traits_of(options)
    if traits.float_scales:
        a_scale, b_scale = _group_scales(a_scale), _group_scales(b_scale)
    alpha = _global_scale(traits.name_of("alpha"), alpha, a, traced)
    alpha2 = _global_scale(traits.name_of("alpha2"), alpha2, a, traced)
    return Call(options, out, a, b, a_scale, b_scale, alpha, bias, offsets, alpha2, *others)


def keyword_flags(batch_invariant: bool, enable_pdl: bool | None) -> str:
    """Returns the flags for the keywords that every operator takes."""
    flags = " batch_invariant" if batch_invariant else ""
    return flags if enable_pdl or enable_pdl is None else flags + " no_pdl"
