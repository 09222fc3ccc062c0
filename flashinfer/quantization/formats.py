"""The formats that the kernels write, and the tensors that make up each one."""

from collections.abc import Sequence

import torch

from flashinfer.quantization.arguments import matrix_shape
from flashinfer.quantization.layouts import padded_scale_shape
from flashinfer.utils import round_up

# The values of `Format` in csrc/quantize/problem.h.
NVFP4, NVFP4_PER_TOKEN, MXFP4, MXFP8 = range(4)

Result = tuple[tuple[int, ...], torch.dtype]


def describe_results(
    name: str, shape: Sequence[int], format: int, layout: int, alignment: int
) -> list[Result]:
    """Returns the shape and dtype of the values, of the scales and of any per-token factors."""
    block_size = 32 if format in (MXFP4, MXFP8) else 16
    rows, cols = matrix_shape(name, shape, block_size)
    cols = round_up(cols, alignment)
    height, width = padded_scale_shape(layout, rows, cols // block_size)
    if format == MXFP8:
        return [((*shape[:-1], cols), torch.float8_e4m3fn), ((height * width,), torch.uint8)]
    results = [((*shape[:-1], cols // 2), torch.uint8), ((height, width), torch.uint8)]
    return [*results, ((rows,), torch.float32)] if format == NVFP4_PER_TOKEN else results
