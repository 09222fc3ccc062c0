"""A quantizer's settings, and the results that they give."""

from collections.abc import Sequence

import torch

from flashinfer_gemm.quantization.arguments import matrix_shape
from flashinfer_gemm.quantization.layouts import padded_scale_shape
from flashinfer_gemm.utils import round_up

# The options are a plain int, since it is built and hashed on every call: an `SfLayout`...
LAYOUT_MASK = 3
# ...a format...
NVFP4, NVFP4_PER_TOKEN, MXFP4, MXFP8 = range(0, 16, 4)
FORMAT_MASK = 3 << 2
# ...flags...
NO_PDL = 1 << 4
INVERTED = 1 << 5
SHUFFLED = 1 << 6
HARDWARE_E2M1 = 1 << 7
NAMED_A = 1 << 8  # The caller's tensors are `a` and `a_global_sf`, and may be on the CPU.
WITHOUT_4OVER6 = 1 << 9  # The caller overrules FLASHINFER_NVFP4_4OVER6.
# ...and the multiple, if any, that rows are padded to.
ALIGNMENT_SHIFT = 10

Result = tuple[tuple[int, ...], torch.dtype]


def pdl_option(enable_pdl: bool) -> int:
    """Returns the flag for an ``enable_pdl`` that was given."""
    # `mxfp4_quantize` has it just before the layout, which would otherwise be lost here.
    if type(enable_pdl) is not bool:
        raise ValueError(f"enable_pdl must be True, False or None, not {enable_pdl!r}")
    return 0 if enable_pdl else NO_PDL


def argument_names(options: int) -> tuple[str, str]:
    """Returns the caller's names for the input and the global scale."""
    return ("a", "a_global_sf") if options & NAMED_A else ("input", "global_scale")


def bind_arguments(options: int) -> tuple[str, int]:
    """Returns the words and the layout that ``bind`` in ``csrc/quantize/binding.cc`` takes."""
    formats = {NVFP4: "", NVFP4_PER_TOKEN: "per_token", MXFP4: "mxfp4", MXFP8: "mxfp8"}
    flags = {
        NO_PDL: "no_pdl",
        INVERTED: "inverted",
        SHUFFLED: "shuffled",
        HARDWARE_E2M1: "hardware_e2m1",
        NAMED_A: "named_a",
        WITHOUT_4OVER6: "without_4over6",
    }
    words = [formats[options & FORMAT_MASK], *(w for flag, w in flags.items() if options & flag)]
    return " ".join(words), options & LAYOUT_MASK


def describe_results(shape: Sequence[int], options: int) -> list[Result]:
    """Returns the shape and dtype of the values, of the scales and of any per-token factors."""
    format = options & FORMAT_MASK
    block_size = 32 if format in (MXFP4, MXFP8) else 16
    rows, cols = matrix_shape(argument_names(options)[0], shape, block_size)
    cols = round_up(cols, options >> ALIGNMENT_SHIFT or block_size)
    height, width = padded_scale_shape(options & LAYOUT_MASK, rows, cols // block_size)
    if format == MXFP8:
        return [((*shape[:-1], cols), torch.float8_e4m3fn), ((height * width,), torch.uint8)]
    results = [((*shape[:-1], cols // 2), torch.uint8), ((height, width), torch.uint8)]
    return [*results, ((rows,), torch.float32)] if format == NVFP4_PER_TOKEN else results
