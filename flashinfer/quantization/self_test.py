"""Checks each quantizer kernel on a GPU, bit for bit, against the same arithmetic on the CPU."""

import functools
from collections.abc import Callable, Iterator

import torch

from flashinfer_gemm.quantization.dequantization import E2M1_MAGNITUDES
from flashinfer_gemm.quantization.fp4 import mxfp4_quantize, nvfp4_quantize
from flashinfer_gemm.quantization.layouts import block_scale_interleave
from flashinfer_gemm.quantization.mxfp8 import mxfp8_quantize, scale_mx_blocks

Results = tuple[torch.Tensor, ...]

_SHAPE = (261, 2080)
# Powers of two, for which FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH changes no rounding.
_ROW_AMAX = 8.0
_GLOBAL_SCALE = 256.0


def _pack_e2m1(scaled: torch.Tensor) -> torch.Tensor:
    grid = torch.tensor(E2M1_MAGNITUDES)
    midpoints = (grid[1:] + grid[:-1]) / 2
    down, up = (torch.bucketize(scaled.abs(), midpoints, right=right) for right in (False, True))
    codes = torch.where(down % 2 == 0, down, up) + 8 * scaled.signbit()
    return (codes[:, 0::2] + 16 * codes[:, 1::2]).to(torch.uint8)


def _nvfp4(x: torch.Tensor) -> Results:
    blocks = x.float().unflatten(1, (-1, 16))
    scales = (blocks.abs().amax(-1) * (_GLOBAL_SCALE / 6)).to(torch.float8_e4m3fn)
    scaled = blocks * (_GLOBAL_SCALE / scales.float()).unsqueeze(-1)
    return _pack_e2m1(scaled.flatten(1)), block_scale_interleave(scales)


def _mxfp4(x: torch.Tensor) -> Results:
    scaled, scales = scale_mx_blocks(x, 6.0)
    return _pack_e2m1(scaled), block_scale_interleave(scales)


def _per_token(x: torch.Tensor) -> Results:
    return nvfp4_quantize(x, 1 / (_GLOBAL_SCALE * _ROW_AMAX), per_token_activation=True)[:2]


def _compare(
    on_gpu: Callable[[torch.Tensor], Results],
    on_cpu: Callable[[torch.Tensor], Results],
    dtype: torch.dtype,
    device: torch.device,
) -> None:
    x = torch.randn(_SHAPE, generator=torch.Generator().manual_seed(0))
    x[:, 0] = _ROW_AMAX
    x = x.to(dtype)
    results = zip(("value", "scale"), on_gpu(x.to(device)), on_cpu(x), strict=True)
    for name, *pair in results:
        actual, expected = (each.view(torch.uint8).flatten().cpu() for each in pair)
        if wrong := int((actual != expected).sum()):
            raise AssertionError(f"{wrong} of {len(actual)} {name} bytes differ")


def checks(device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields a name and a function that raises if that kernel is wrong on ``device``."""
    wide = (torch.float16, torch.bfloat16, torch.float32)
    every = (*wide, torch.float8_e4m3fn)
    for name, on_gpu, on_cpu, dtypes in (
        ("nvfp4_quantize", lambda x: nvfp4_quantize(x, _GLOBAL_SCALE), _nvfp4, every),
        ("nvfp4_quantize per token", _per_token, _nvfp4, wide),
        ("mxfp4_quantize", mxfp4_quantize, _mxfp4, every),
        ("mxfp8_quantize", mxfp8_quantize, mxfp8_quantize, wide),
    ):
        for dtype in dtypes:
            yield f"{name} {dtype}", functools.partial(_compare, on_gpu, on_cpu, dtype, device)
