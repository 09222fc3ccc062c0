"""What the operators check in Python: backend names, and what the output's allocation needs."""

from collections.abc import Callable, Collection
from typing import ParamSpec, Protocol, cast

import torch
from torch import Tensor

from flashinfer_gemm import arch
from flashinfer_gemm.gemm import call
from flashinfer_gemm.gemm.modules import PORTABLE
from flashinfer_gemm.jit import spec
from flashinfer_gemm.quantization.arguments import check_tensor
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


def _result_shape(a: Tensor, b: Tensor, options: int) -> tuple[int, ...]:
    operator = options & call.OPERATOR_MASK
    if operator == call.BMM_FP8:
        return *shape_of("A", a, 3)[:2], shape_of("B", b, 3)[2]
    m = shape_of("a", a, 2)[0]
    if operator == call.MM_BF16_FP4:
        return m, shape_of("b", b, 3)[0] * call.PACKED_TILE_ROWS
    if operator == call.MM_FP8 and options & call.SHUFFLED:
        return m, shape_of("b", b, 3)[1]
    return m, shape_of("b", b, 2)[0 if operator in (call.MM_FP8, call.GROUPWISE) else 1]


def output(a: Tensor, b: Tensor, out: Tensor | None, dtype: torch.dtype, options: int) -> Tensor:
    """Returns ``out``, or a new tensor beside ``a`` for the result of a call."""
    shape = _result_shape(a, b, options)
    dtype_name = "dtype" if options & call.OPERATOR_MASK == call.BMM_FP8 else "out_dtype"
    if out is None:
        if dtype not in _OUT_DTYPES:
            raise ValueError(f"{dtype_name} must be torch.bfloat16 or torch.float16, not {dtype!r}")
        return a.new_empty(shape, dtype=dtype)
    check_tensor("out", out)
    if out.dtype != dtype:
        raise ValueError(f"out is {out.dtype} but {dtype_name} is {dtype!r}")
    return out
