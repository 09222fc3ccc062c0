"""The NVFP4 and MXFP4 quantizers.

Every row is quantized on its own, so ``batch_invariant`` holds whether or not it is asked for.
"""

from torch import Tensor

from flashinfer_gemm.quantization.arguments import (
    BACKENDS,
    check_layout,
    layout_from_flags,
    unknown_backend,
)
from flashinfer_gemm.quantization.launch import quantize
from flashinfer_gemm.quantization.options import (
    GATED,
    INVERTED,
    MXFP4,
    NAMED_A,
    NVFP4,
    NVFP4_PER_TOKEN,
    SHUFFLED,
    WITHOUT_4OVER6,
    pdl_option,
)
from flashinfer_gemm.tllm_enums import SfLayout


def _refuse(name: str) -> NotImplementedError:
    return NotImplementedError(f"{name} is not implemented; leave it out")


def _recipe_option(nvfp4_4over6: object) -> int:
    """Returns the flag for a recipe that was given. Left out, it is the environment's."""
    if nvfp4_4over6:
        raise _refuse("nvfp4_4over6")
    return WITHOUT_4OVER6


def nvfp4_options(name: str, global_scale: object, sf_vec_size: int, nvfp4_4over6: object) -> int:
    """Checks the arguments that NVFP4's quantizers share. ``name`` is the global scale's."""
    if sf_vec_size != 16:
        raise ValueError(f"sf_vec_size must be 16 for NVFP4, not {sf_vec_size}")
    if global_scale is None:
        raise ValueError(f"{name} is required; it is usually 448 * 6 / amax")
    return 0 if nvfp4_4over6 is ... else _recipe_option(nvfp4_4over6)


def fp4_quantize(
    input: Tensor,
    global_scale: Tensor | float | None = None,
    sf_vec_size: int = 16,
    sf_use_ue8m0: bool = False,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
    is_global_scale_inversed: bool = False,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    nvfp4_4over6: object = ...,
    *,
    batch_invariant: bool = False,
) -> tuple[Tensor, ...]:
    """Quantizes ``[..., K]`` fp16, bf16, float32 or e4m3 values to NVFP4 or MXFP4.

    NVFP4, the default, needs ``global_scale``: one positive number or one for each row, usually
    ``448 * 6 / amax``. MXFP4 (``sf_vec_size=32, sf_use_ue8m0=True``) does not use it.

    Returns uint8 ``[..., K/2]`` values and 2-D uint8 scales, zero-padded if they are swizzled. A
    column-major input is quantized along its columns, and both results are transposed likewise.
    """
    if backend not in BACKENDS:
        raise unknown_backend(backend)
    if sf_vec_size != (32 if sf_use_ue8m0 else 16):
        raise ValueError(
            "sf_vec_size must be 16 with sf_use_ue8m0=False (NVFP4) or 32 with sf_use_ue8m0=True "
            f"(MXFP4), not {sf_vec_size} with sf_use_ue8m0={sf_use_ue8m0}"
        )
    options = layout_from_flags(is_sf_swizzled_layout, is_sf_8x4_layout)
    if nvfp4_4over6 is not ...:
        options |= _recipe_option(nvfp4_4over6)
    if enable_pdl is not None:
        options |= pdl_option(enable_pdl)
    if sf_use_ue8m0:
        return quantize(input, None, options | MXFP4)
    if global_scale is None:
        raise ValueError("global_scale is required for NVFP4; it is usually 448 * 6 / amax")
    if is_global_scale_inversed:
        options |= INVERTED
    return quantize(input, global_scale, options | NVFP4)


def nvfp4_quantize(
    a: Tensor,
    a_global_sf: Tensor | float,
    sfLayout: SfLayout = SfLayout.layout_128x4,
    do_shuffle: bool = False,
    sf_vec_size: int = 16,
    enable_pdl: bool | None = None,
    backend: str = "auto",
    per_token_activation: bool = False,
    expanded_idx_to_permuted_idx: Tensor | None = None,
    out_scale: Tensor | None = None,
    nvfp4_4over6: object = ...,
    *,
    batch_invariant: bool = False,
) -> tuple[Tensor, ...]:
    """Quantizes to NVFP4 like `fp4_quantize`, first moving CPU tensors to the GPU.

    ``do_shuffle`` puts values and scales in the row order of the ``trtllm`` GEMM backend.

    With ``per_token_activation``, ``a_global_sf`` is ``1 / (448 * 6)`` and a third result, float32
    ``[M]``, holds the factor that each dequantized row is to be multiplied by.
    """
    if backend not in BACKENDS:
        raise unknown_backend(backend)
    layout = check_layout("sfLayout", sfLayout)
    if expanded_idx_to_permuted_idx is not None:
        raise _refuse("expanded_idx_to_permuted_idx")
    if out_scale is not None:
        raise _refuse("out_scale")
    options = nvfp4_options("a_global_sf", a_global_sf, sf_vec_size, nvfp4_4over6)
    options |= NAMED_A | (NVFP4_PER_TOKEN if per_token_activation else NVFP4) | layout
    if do_shuffle:
        if layout != SfLayout.layout_128x4 or per_token_activation:
            raise ValueError("do_shuffle needs sfLayout=layout_128x4 and no per_token_activation")
        options |= SHUFFLED
    if enable_pdl is not None:
        options |= pdl_option(enable_pdl)
    return quantize(a, a_global_sf, options)


def silu_and_mul_nvfp4_quantize(
    input: Tensor,
    global_scale: Tensor | float,
    sf_vec_size: int = 16,
    is_sf_swizzled_layout: bool = True,
    is_sf_8x4_layout: bool = False,
    enable_pdl: bool | None = None,
    nvfp4_4over6: object = ...,
) -> tuple[Tensor, ...]:
    """Quantizes ``silu(input[..., :K]) * input[..., K:]`` to NVFP4 like `fp4_quantize`.

    The product is computed in float32 and rounded to the input's 16 bits. The values are
    ``[M, K/2]``, with the leading dimensions flattened.
    """
    options = nvfp4_options("global_scale", global_scale, sf_vec_size, nvfp4_4over6)
    options |= GATED | layout_from_flags(is_sf_swizzled_layout, is_sf_8x4_layout)
    if enable_pdl is not None:
        options |= pdl_option(enable_pdl)
    return quantize(input, global_scale, options)


def mxfp4_quantize(
    a: Tensor,
    backend: str = "auto",
    enable_pdl: bool | None = None,
    sfLayout: SfLayout = SfLayout.layout_128x4,
    *,
    batch_invariant: bool = False,
) -> tuple[Tensor, ...]:
    """Quantizes to MXFP4 like `fp4_quantize`, first moving a CPU tensor to the current GPU."""
    if backend not in BACKENDS:
        raise unknown_backend(backend)
    options = NAMED_A | MXFP4 | check_layout("sfLayout", sfLayout)
    if enable_pdl is not None:
        options |= pdl_option(enable_pdl)
    return quantize(a, None, options)
