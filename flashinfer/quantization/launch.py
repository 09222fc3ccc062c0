"""The one way by which every quantizer reaches its kernel, through ``csrc/quantize/binding.cc``."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _len_torch_dispatch_stack
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]
from torch.compiler import is_dynamo_compiling

from flashinfer.quantization.arguments import check_tensor
from flashinfer.quantization.conversion import HardwareConversion
from flashinfer.quantization.formats import MXFP4, MXFP8, NVFP4, describe_results
from flashinfer.runtime import ModuleFunction, custom_op

# Takes the input, the global scale and the results to fill. Returns False, having done nothing, if
# the input is on another device than the results or has strides that the kernels cannot read.
Launcher = Callable[..., bool]

_MAX_PLANS = 1 << 14
# From a public function's name for its input to its name for the global scale.
_GLOBAL_NAMES = {"input": "global_scale", "a": "a_global_sf"}

_BIND_FP4 = ModuleFunction("fp4_quantization", "bind")
_BIND_MXFP8 = ModuleFunction("mxfp8_quantization", "bind")
_IN_HARDWARE = HardwareConversion(_BIND_FP4)

# For each kind of eager call, by device: its launcher, and a function that allocates each result.
_plans: dict[Any, dict[int, tuple[Any, ...]]] = {}


def quantize(
    x: Tensor,
    global_scale: Tensor | float | None,
    format: int,
    layout: int,
    pdl: bool | None,
    name: str,
    inverted: bool = False,
    shuffle: bool = False,
    alignment: int = 1,
) -> tuple[Tensor, ...]:
    """Returns a format's results. ``name`` is the caller's name for ``x``."""
    key = None
    # A repeated eager call ends in this branch, where each Python call would add 1% to its time.
    if not (is_dynamo_compiling() or _len_torch_dispatch_stack()):
        try:
            key = x.shape, format, layout, pdl, name, inverted, shuffle, alignment
            launcher, new_values, new_scales, new_factors = _plans[key][torch._C._cuda_getDevice()]
            values, scales = new_values(), new_scales()
            if not new_factors:
                if launcher(x, global_scale, values, scales):
                    return values, scales
            elif launcher(x, global_scale, values, scales, factors := new_factors()):
                return values, scales, factors
            del values, scales
        except (AttributeError, KeyError, TypeError, ValueError):
            pass  # The call is of a new kind, or what follows converts or refuses an argument.

    check_tensor(name, x)
    if not x.is_cuda:
        raise ValueError(f"{name} must be a CUDA tensor; it is on {x.device}")
    if format in (NVFP4, MXFP4) and not shuffle and _is_column_major(x):
        values, scales = quantize(x.mT, global_scale, format, layout, pdl, name, inverted)
        return values.mT, scales.mT
    results = [
        x.new_empty(shape, dtype=dtype)
        for shape, dtype in describe_results(name, x.shape, format, layout, alignment)
    ]
    if isinstance(global_scale, Tensor):
        tensor, number = global_scale, 1.0
    else:
        tensor, number = None, 1.0 if global_scale is None else float(global_scale)
    settings = format, int(layout), pdl is None or bool(pdl), bool(inverted), bool(shuffle), name
    factors = results[2] if len(results) == 3 else None
    _launch(x, tensor, number, results[0], results[1], factors, *settings)
    if key and x.get_device() not in _plans.get(key, ()):
        _remember(key, x.get_device(), settings, results)
    return tuple(results)


def _is_column_major(x: Tensor) -> bool:
    """A single column also counts; it could not be quantized along its rows."""
    strides = x.stride()
    if len(strides) < 2 or strides[-2] != 1:
        return False
    return strides[-1] != 1 or x.shape[-1] == 1 < x.shape[-2]


@functools.cache
def _bind(device: int, in_hardware: bool, format: int, *settings: Any) -> Launcher:
    bind = _BIND_MXFP8 if format == MXFP8 else _BIND_FP4
    launcher: Launcher = bind[device](in_hardware, format, *settings, _GLOBAL_NAMES[settings[-1]])
    return launcher


def _launcher(device: int, format: int, *settings: Any) -> Launcher:
    return _bind(device, format != MXFP8 and _IN_HARDWARE[device], format, *settings)


def _remember(key: Any, device: int, settings: tuple[Any, ...], results: list[Tensor]) -> None:
    # A capture cannot decide how to convert to FP4, so its launcher must not outlive it.
    if settings[0] != MXFP8 and device not in _IN_HARDWARE:
        return
    if len(_plans) >= _MAX_PLANS:
        _plans.clear()
    # Inductor's allocator skips PyTorch's dispatcher. It serves only the current device.
    allocators = [
        functools.partial(_empty_strided_cuda, tuple(each.shape), each.stride(), each.dtype)
        for each in results
    ]
    _plans.setdefault(key, {})[device] = (_launcher(device, *settings), *allocators, None)[:4]


@custom_op("quantize", mutates=("values", "scales", "factors"))
def _launch(
    x: Tensor,
    global_tensor: Tensor | None,
    global_number: float,
    values: Tensor,
    scales: Tensor,
    factors: Tensor | None,
    format: int,
    layout: int,
    pdl: bool,
    inverted: bool,
    shuffle: bool,
    name: str,
) -> None:
    launcher = _launcher(x.get_device(), format, layout, pdl, inverted, shuffle, name)
    global_scale = global_number if global_tensor is None else global_tensor
    if not launcher(x, global_scale, values, scales, *([] if factors is None else [factors])):
        raise ValueError(
            f"{name} must be contiguous, or a matrix whose contiguous rows lie a multiple of 16 "
            "bytes apart; call contiguous() on it"
        )
