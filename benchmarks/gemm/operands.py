"""Random operands in each format, together with the values that they stand for."""

from typing import NamedTuple

import torch
from torch import Tensor

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


class Scaled(NamedTuple):
    codes: Tensor
    scales: Tensor  # [rows or groups of rows, blocks]
    values: Tensor


def bf16(rows: int, k: int) -> Tensor:
    return torch.randn(rows, k, dtype=torch.bfloat16, device="cuda")


def fp8(rows: int, k: int) -> Tensor:
    return (bf16(rows, k) * 50).to(torch.float8_e4m3fn)


def _scaled(values: Tensor, scales: Tensor) -> Tensor:
    return (values.float().view(*scales.shape, -1) * scales[..., None]).flatten(1)


def _scale_codes(low: int, high: int, rows: int, blocks: int) -> Tensor:
    return torch.randint(low, high, (rows, blocks), dtype=torch.uint8, device="cuda")


def groupwise(rows: int, k: int, rows_per_scale: int) -> Scaled:
    codes = fp8(rows, k)
    scales = torch.rand(-(-rows // rows_per_scale), k // 128, device="cuda") + 0.5
    return Scaled(codes, scales, _scaled(codes, scales.repeat_interleave(rows_per_scale, 0)[:rows]))


def mxfp8(rows: int, k: int) -> Scaled:
    codes, scales = fp8(rows, k), _scale_codes(120, 124, rows, k // 32)
    return Scaled(codes, scales, _scaled(codes, torch.exp2(scales.float() - 127)))


def _fp4(rows: int, k: int, scales: Tensor, factors: Tensor) -> Scaled:
    codes = torch.randint(256, (rows, k // 2), dtype=torch.uint8, device="cuda")
    table = torch.tensor([*_E2M1, *(-value for value in _E2M1)], device="cuda")
    values = table[torch.stack([codes & 15, codes >> 4], dim=-1).int()]
    return Scaled(codes, scales, _scaled(values, factors))


def nvfp4(rows: int, k: int) -> Scaled:
    scales = _scale_codes(0x30, 0x40, rows, k // 16)
    return _fp4(rows, k, scales, scales.view(torch.float8_e4m3fn).float())


def mxfp4(rows: int, k: int) -> Scaled:
    scales = _scale_codes(124, 128, rows, k // 32)
    return _fp4(rows, k, scales, torch.exp2(scales.float() - 127))


def fp8_by_row(rows: int, k: int) -> Scaled:
    """Its scales are exact in 16 bits, in which a peer may keep them."""
    codes, scales = fp8(rows, k), _scale_codes(16, 64, rows, 1).float() / 2048
    return Scaled(codes, scales, _scaled(codes, scales))


def weights(encoding: str, n: int, k: int) -> Scaled:
    if encoding == "groupwise":
        return groupwise(n, k, 128)
    return {"fp8": fp8_by_row, "nvfp4": nvfp4, "mxfp4": mxfp4}[encoding](n, k)


def tokens(encoding: str, m: int, k: int) -> tuple[Tensor, Tensor | None, Tensor]:
    """Returns their codes, a scale for each if they are FP8, and their values."""
    if encoding == "fp8":
        return fp8_by_row(m, k)
    values = bf16(m, k).to(out_dtype(encoding))
    return values, None, values


def out_dtype(tokens: str) -> torch.dtype:
    return torch.float16 if tokens == "fp16" else torch.bfloat16
