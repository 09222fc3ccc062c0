"""The NVFP4 and MXFP4 quantizers.

Every row is quantized on its own, so ``batch_invariant`` holds whether or not it is asked for.
"""

import torch

from flashinfer.quantization.arguments import (
    check_backend,
    check_layout,
    layout_from_flags,
    matrix_shape,
    new_rows,
)
from flashinfer.quantization.conversion import HardwareConversion
from flashinfer.quantization.dequantization import e2m1_and_ufp8sf_scale_to_float, mxfp4_dequantize
from flashinfer.quantization.layouts import (
    block_scale_interleave,
    padded_scale_shape,
    shuffle_matrix_a,
    shuffle_matrix_sf_a,
)
from flashinfer.runtime import ModuleFunction, custom_op
from flashinfer.tllm_enums import SfLayout

__all__ = [
    "SfLayout",
    "block_scale_interleave",
    "e2m1_and_ufp8sf_scale_to_float",
    "fp4_quantize",
    "mxfp4_dequantize",
    "mxfp4_quantize",
    "nvfp4_block_scale_interleave",
    "nvfp4_quantize",
    "shuffle_matrix_a",
    "shuffle_matrix_sf_a",
]

nvfp4_block_scale_interleave = block_scale_interleave

_NVFP4 = ModuleFunction("fp4_quantization", "nvfp4_quantize")
_MXFP4 = ModuleFunction("fp4_quantization", "mxfp4_quantize")
_IN_HARDWARE = HardwareConversion(_MXFP4)


@custom_op("nvfp4_quantize", mutates=("values", "scales", "token_scales"))
def _launch_nvfp4(
    x: torch.Tensor,
    global_scale: torch.Tensor | None,
    global_value: float,
    values: torch.Tensor,
    scales: torch.Tensor,
    token_scales: torch.Tensor | None,
    layout: int,
    inverted: bool,
    shuffle: bool,
    pdl: bool,
    input_name: str,
    global_name: str,
) -> None:
    device = x.get_device()
    _NVFP4[device](
        _IN_HARDWARE[device], x, global_scale, global_value, values, scales, token_scales,
        layout, inverted, shuffle, pdl, input_name, global_name,
    )  # fmt: skip


@custom_op("mxfp4_quantize", mutates=("values", "scales"))
def _launch_mxfp4(
    x: torch.Tensor, values: torch.Tensor, scales: torch.Tensor, layout: int, pdl: bool, name: str
) -> None:
    device = x.get_device()
    _MXFP4[device](_IN_HARDWARE[device], x, values, scales, layout, pdl, name)


def _is_column_major(x: torch.Tensor) -> bool:
    """A single column also counts; it could not be quantized along its rows."""
    strides = x.stride()
    if len(strides) < 2 or strides[-2] != 1:
        return False
    return strides[-1] != 1 or x.shape[-1] == 1 < x.shape[-2]


def _quantize(
    x: torch.Tensor,
    global_scale: torch.Tensor | float | None,
    layout: int,
    enable_pdl: bool | None,
    names: tuple[str, str],
    inverted: bool = False,
    shuffle: bool = False,
    token_scales: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """NVFP4, or MXFP4 if there is no global scale. ``names`` are the caller's for those two."""
    if not x.is_cuda:
        raise ValueError(f"{names[0]} must be a CUDA tensor; it is on {x.device}")
    if _is_column_major(x) and not shuffle and token_scales is None:
        values, scales = _quantize(x.mT, global_scale, layout, enable_pdl, names, inverted)
        return values.mT, scales.mT
    block_size = 32 if global_scale is None else 16
    rows, cols = matrix_shape(names[0], x, block_size)
    values = new_rows(x, rows, cols // 2, torch.uint8)
    scales = values.new_empty(*padded_scale_shape(layout, rows, cols // block_size))
    pdl = enable_pdl is None or bool(enable_pdl)
    if global_scale is None:
        _launch_mxfp4(x, values, scales, layout, pdl, names[0])
        return values, scales
    if isinstance(global_scale, torch.Tensor):
        tensor, value = global_scale, 1.0
    else:
        tensor, value = None, float(global_scale)
    _launch_nvfp4(
        x, tensor, value, values, scales, token_scales, layout, inverted, shuffle, pdl, *names
    )
    return values, scales


def _refuse(name: str) -> NotImplementedError:
    return NotImplementedError(f"{name} is not implemented; leave it out")


def fp4_quantize(
    input: torch.Tensor,
    global_scale: torch.Tensor | float | None = None,
    sf_vec_size: int = 16,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
    is_global_scale_inversed: bool = False,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    nvfp4_4over6: object = None,
    *,
    batch_invariant: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Quantizes ``[..., K]`` fp16, bf16 or e4m3 values to NVFP4 or MXFP4.

    NVFP4, the default, needs ``global_scale``: float32, with one element or one for each row, and
    usually ``448 * 6 / amax``. MXFP4 (``sf_vec_size=32, sf_use_ue8m0=True``) does not use it.

    Returns uint8 ``[..., K/2]`` values and 2-D uint8 scales, zero-padded if they are swizzled. A
    column-major input is quantized along its columns, and both results are transposed likewise.
    """
    check_backend(backend)
    if nvfp4_4over6:
        raise _refuse("nvfp4_4over6")
    if sf_vec_size != (32 if sf_use_ue8m0 else 16):
        raise ValueError(
            "sf_vec_size must be 16 with sf_use_ue8m0=False (NVFP4) or 32 with sf_use_ue8m0=True "
            f"(MXFP4), not {sf_vec_size} with sf_use_ue8m0={sf_use_ue8m0}"
        )
    if global_scale is None and not sf_use_ue8m0:
        raise ValueError("global_scale is required for NVFP4; it is usually 448 * 6 / amax")
    return _quantize(
        input,
        None if sf_use_ue8m0 else global_scale,
        layout_from_flags(is_sf_swizzled_layout, is_sf_8x4_layout),
        enable_pdl,
        ("input", "global_scale"),
        bool(is_global_scale_inversed),
    )


def nvfp4_quantize(
    a: torch.Tensor,
    a_global_sf: torch.Tensor | float,
    sfLayout: SfLayout = SfLayout.layout_128x4,
    do_shuffle: bool = False,
    sf_vec_size: int = 16,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    per_token_activation: bool = False,
    expanded_idx_to_permuted_idx: torch.Tensor | None = None,
    out_scale: torch.Tensor | None = None,
    nvfp4_4over6: object = None,
    *,
    batch_invariant: bool = False,
) -> tuple[torch.Tensor, ...]:
    """Quantizes to NVFP4 like `fp4_quantize`, first moving CPU tensors to the GPU.

    ``do_shuffle`` puts values and scales in the row order of the ``trtllm`` GEMM backend.

    With ``per_token_activation``, ``a_global_sf`` is ``1 / (448 * 6)`` and a third result, float32
    ``[M]``, holds the factor that each dequantized row is to be multiplied by.
    """
    check_backend(backend)
    layout = check_layout("sfLayout", sfLayout)
    if expanded_idx_to_permuted_idx is not None:
        raise _refuse("expanded_idx_to_permuted_idx")
    if out_scale is not None:
        raise _refuse("out_scale")
    if nvfp4_4over6:
        raise _refuse("nvfp4_4over6")
    if sf_vec_size != 16:
        raise ValueError(f"sf_vec_size must be 16 for NVFP4, not {sf_vec_size}")
    if a_global_sf is None:
        raise ValueError("a_global_sf is required; it is usually 448 * 6 / amax")
    if do_shuffle and (layout != SfLayout.layout_128x4 or per_token_activation):
        raise ValueError("do_shuffle needs sfLayout=layout_128x4 and no per_token_activation")

    if a.is_cpu:
        beside_scale = isinstance(a_global_sf, torch.Tensor) and a_global_sf.is_cuda
        a = a.cuda(a_global_sf.device if beside_scale else None)  # type: ignore[union-attr]
    if isinstance(a_global_sf, torch.Tensor) and a_global_sf.is_cpu:
        a_global_sf = a_global_sf.to(a.device)
    names = ("a", "a_global_sf")
    if per_token_activation:
        tokens = a.new_empty(matrix_shape("a", a, 16)[0], dtype=torch.float32)
        return *_quantize(a, a_global_sf, layout, enable_pdl, names, token_scales=tokens), tokens
    return _quantize(a, a_global_sf, layout, enable_pdl, names, shuffle=bool(do_shuffle))


def mxfp4_quantize(
    a: torch.Tensor,
    backend: str = "auto",
    enable_pdl: bool | None = None,
    sfLayout: SfLayout = SfLayout.layout_128x4,
    *,
    batch_invariant: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Quantizes to MXFP4 like `fp4_quantize`, first moving a CPU tensor to the current GPU."""
    check_backend(backend)
    layout = check_layout("sfLayout", sfLayout)
    return _quantize(a.cuda() if a.is_cpu else a, None, layout, enable_pdl, ("a", ""))
