"""The MXFP8 quantizer."""

import torch

from flashinfer.quantization.arguments import (
    check_backend,
    check_layout,
    layout_from_flags,
    matrix_shape,
    new_rows,
)
from flashinfer.quantization.layouts import block_scale_interleave, padded_scale_shape
from flashinfer.runtime import ModuleFunction, custom_op
from flashinfer.tllm_enums import SfLayout
from flashinfer.utils import round_up

_MXFP8 = ModuleFunction("mxfp8_quantization", "mxfp8_quantize")


@custom_op("mxfp8_quantize", mutates=("values", "scales"))
def _launch(
    x: torch.Tensor, values: torch.Tensor, scales: torch.Tensor, layout: int, pdl: bool
) -> None:
    _MXFP8[x.get_device()](x, values, scales, layout, pdl)


def scale_mx_blocks(x: torch.Tensor, largest: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Scales blocks of 32 to at most ``largest`` in PyTorch, exactly as the kernels do.

    Returns the float32 ``[M, K]`` elements, not yet rounded, and the ``[M, K/32]`` UE8M0 bytes.
    """
    blocks = x.float().unflatten(1, (-1, 32))
    wanted = blocks.abs().amax(-1) * (1 / largest)
    exponents = wanted.double().log2().ceil().clamp(-127, 127)
    multipliers = torch.where(exponents == -127, 0.0, torch.exp2(-exponents)).float()
    scaled = (blocks * multipliers.unsqueeze(-1)).clamp(-largest, largest)
    return scaled.flatten(1), (exponents + 127).nan_to_num(0xFF).to(torch.uint8)


def _quantize_on_host(
    x: torch.Tensor, width: int, layout: int
) -> tuple[torch.Tensor, torch.Tensor]:
    if not x.is_cpu or x.dtype not in (torch.float16, torch.bfloat16):
        raise ValueError(
            f"input must be float16 or bfloat16 on a CPU or GPU, not {x.dtype} on {x.device}"
        )
    if layout == SfLayout.layout_8x4:
        raise ValueError("sf_swizzle_layout cannot be layout_8x4 for an input on the CPU")
    padded = torch.nn.functional.pad(x, (0, width - x.shape[-1]))
    scaled, scales = scale_mx_blocks(padded.flatten(0, -2), 448.0)
    values = scaled.to(torch.float8_e4m3fn).view(torch.uint8).reshape(padded.shape)
    swizzled = layout == SfLayout.layout_128x4
    return values, block_scale_interleave(scales) if swizzled else scales.flatten()


def mxfp8_quantize(
    input: torch.Tensor,
    is_sf_swizzled_layout: bool = True,
    alignment: int = 32,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    sf_swizzle_layout: SfLayout | None = None,
    *,
    batch_invariant: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Quantizes ``[..., K]`` fp16 or bf16 values to MXFP8.

    Returns e4m3 values, with each row zero-padded to a multiple of ``alignment``, and 1-D uint8
    scales. ``sf_swizzle_layout`` overrides ``is_sf_swizzled_layout``. A CPU input is quantized on
    the CPU and its values come back as uint8. Rows are independent, so ``batch_invariant`` always
    holds.
    """
    check_backend(backend)
    if sf_swizzle_layout is None:
        layout = layout_from_flags(is_sf_swizzled_layout, False)
    else:
        layout = check_layout("sf_swizzle_layout", sf_swizzle_layout)
    if alignment <= 0 or alignment % 32:
        raise ValueError(f"alignment must be a positive multiple of 32, not {alignment}")
    rows, cols = matrix_shape("input", input, 32)
    cols = round_up(cols, alignment)
    if not input.is_cuda:
        return _quantize_on_host(input, cols, layout)
    height, width = padded_scale_shape(layout, rows, cols // 32)
    values = new_rows(input, rows, cols, torch.float8_e4m3fn)
    scales = input.new_empty(height * width, dtype=torch.uint8)
    _launch(input, values, scales, layout, enable_pdl is None or bool(enable_pdl))
    return values, scales
