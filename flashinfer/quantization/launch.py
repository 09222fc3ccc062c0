"""The one way by which every quantizer reaches its kernel: a binding in csrc/quantize."""

import contextlib
import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from flashinfer_gemm.quantization.arguments import check_tensor
from flashinfer_gemm.quantization.conversion import HardwareConversion
from flashinfer_gemm.quantization.global_scale import GlobalScale, for_kernel
from flashinfer_gemm.quantization.options import (
    BATCHED,
    FLOAT_SCALED,
    FORMAT_MASK,
    GATED,
    HARDWARE_E2M1,
    MASKED,
    MXFP4,
    NAMED_A,
    NVFP4,
    SHUFFLED,
    argument_names,
    bind_arguments,
    describe_results,
    is_fp4,
)
from flashinfer_gemm.runtime import ModuleFunction, custom_op, is_traced
from flashinfer_gemm.runtime.torch_internals import (
    Allocator,
    allocator,
    count_dispatch_modes,
    current_device,
    is_jit_tracing,
)

# Takes the input, the global scale and the results to fill. Returns False, having done nothing, if
# a tensor is on another device than the results, or the kernels cannot read it as it lies.
Launcher = Callable[..., bool]

# A launcher, and what allocates the values, any scales, and any per-token factors or scratch.
Plan = tuple[Launcher, Allocator, Allocator | None, Allocator | None]

_MAX_PLANS = 1 << 14

_BIND_FP4 = ModuleFunction("fp4_quantization", "bind")
_BIND_MXFP8 = ModuleFunction("mxfp8_quantization", "bind")
_BIND_FP8 = ModuleFunction("fp8_quantization", "bind")
_IN_HARDWARE = HardwareConversion(_BIND_FP4)

# By the options and the input's shape, and then by device.
_plans: dict[tuple[int, torch.Size], dict[int, Plan]] = {}


def quantize(x: Tensor, global_scale: GlobalScale, options: int) -> tuple[Tensor, ...]:
    """Quantizes on the current stream of the input's device, into new tensors."""
    if is_dynamo_compiling() or count_dispatch_modes() or is_jit_tracing():
        return _check_and_quantize(x, global_scale, options, remember=False)
    # A repeated eager call ends in this block, where each Python call would add 1% to its time.
    try:
        launcher, new_values, new_scales, new_factors = _plans[options, x.shape][current_device()]
        values = new_values()
        if new_scales is None:
            if launcher(x, global_scale, values):
                return (values,)
        elif new_factors is None:
            if launcher(x, global_scale, values, scales := new_scales()):
                return values, scales
        elif launcher(x, global_scale, values, scales := new_scales(), factors := new_factors()):
            return values, scales, factors
    except (AttributeError, KeyError, TypeError, ValueError):
        pass  # The call is of a new kind, or what follows converts or refuses an argument.
    values = scales = factors = x  # Frees what was allocated in vain.
    return _check_and_quantize(x, global_scale, options, remember=True)


def quantize_masked(
    x: Tensor, mask: Tensor, global_scale: GlobalScale, options: int
) -> tuple[Tensor, ...]:
    """Like `quantize`, for a batch of matrices with a count of rows for each."""
    if is_traced():
        return _check_and_quantize(x, global_scale, options, remember=False, mask=mask)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        launcher, new_values, new_scales, _ = _plans[options, x.shape][current_device()]
        assert new_scales
        if launcher(x, global_scale, values := new_values(), scales := new_scales(), mask):
            return values, scales
    values = scales = x
    return _check_and_quantize(x, global_scale, options, remember=True, mask=mask)


def _check_and_quantize(
    x: Tensor, global_scale: GlobalScale, options: int, remember: bool, mask: Tensor | None = None
) -> tuple[Tensor, ...]:
    x = _on_gpu(x, global_scale, options)
    kind = options & (FORMAT_MASK | SHUFFLED | GATED | BATCHED | MASKED)
    if kind in (NVFP4, MXFP4) and _is_column_major(x):
        return tuple(each.mT for each in quantize(x.mT, global_scale, options))
    results = [each.allocate_beside(x) for each in describe_results(x.shape, options)]
    tensor, number = for_kernel(argument_names(options)[1], global_scale, x.device)
    scales, factors = (*results[1:], None, None)[:2]
    _launch(x, tensor, number, results[0], scales, factors, options, mask)
    if remember:
        _remember(x, options, results)
    return tuple(results)


def _on_gpu(x: Tensor, global_scale: GlobalScale, options: int) -> Tensor:
    """Where FlashInfer does, moves a CPU input to the global scale's GPU or to the current one."""
    name = argument_names(options)[0]
    check_tensor(name, x)
    if options & NAMED_A and x.is_cpu:
        if isinstance(global_scale, Tensor) and global_scale.is_cuda:
            return x.to(global_scale.device)
        return x.cuda()
    if not x.is_cuda:
        raise ValueError(f"{name} must be a CUDA tensor; it is on {x.device}")
    return x


def _is_column_major(x: Tensor) -> bool:
    """A single column also counts; it could not be quantized along its rows."""
    strides = x.stride()
    if len(strides) < 2 or strides[-2] != 1:
        return False
    return strides[-1] != 1 or x.shape[-1] == 1 < x.shape[-2]


@functools.cache
def _bind(device: int, options: int) -> Launcher:
    bind = _BIND_FP8 if options & FLOAT_SCALED else _BIND_FP4 if is_fp4(options) else _BIND_MXFP8
    launcher: Launcher = bind[device](*bind_arguments(options))
    return launcher


def _launcher(device: int, options: int) -> Launcher:
    in_hardware = is_fp4(options) and _IN_HARDWARE[device]
    return _bind(device, options | HARDWARE_E2M1 if in_hardware else options)


def _remember(x: Tensor, options: int, results: list[Tensor]) -> None:
    key, device = (options, x.shape), x.get_device()
    # A capture cannot decide how to convert to FP4, so its launcher must not outlive it.
    undecided = is_fp4(options) and device not in _IN_HARDWARE
    if undecided or device in _plans.get(key, ()):
        return
    if len(_plans) >= _MAX_PLANS:
        _plans.clear()
    values, *others = (allocator(each.shape, each.dtype, each.stride()) for each in results)
    scales, factors = (*others, None, None)[:2]
    plan = _launcher(device, options), values, scales, factors
    _plans.setdefault(key, {})[device] = plan


@custom_op("quantize", mutates=("values", "scales", "factors"))
def _launch(
    x: Tensor,
    global_tensor: Tensor | None,
    global_number: float,
    values: Tensor,
    scales: Tensor | None,
    factors: Tensor | None,
    options: int,
    mask: Tensor | None,
) -> None:
    global_scale = global_number if global_tensor is None else global_tensor
    others = [each for each in (scales, factors, mask) if each is not None]
    if not _launcher(x.get_device(), options)(x, global_scale, values, *others):
        raise ValueError(
            f"{argument_names(options)[0]} must be contiguous, or a matrix whose contiguous rows "
            "lie a multiple of 16 bytes apart; call contiguous() on it"
        )
