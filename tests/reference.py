"""The number formats, scale layouts and quantizers in NumPy and ml_dtypes, without flashinfer."""

import ml_dtypes
import numpy as np
import torch

E2M1 = ml_dtypes.float4_e2m1fn
E4M3 = ml_dtypes.float8_e4m3fn
F32 = np.float32
LAYOUT_128X4, LAYOUT_8X4, LAYOUT_LINEAR = range(3)


def as_bytes(tensor):
    return tensor.detach().cpu().contiguous().view(torch.uint8).numpy()


def as_float32(tensor):
    return tensor.detach().cpu().float().numpy()


def relative_error(actual, expected):
    """The norm of the difference over the norm of `expected`, in float64. NaN passes no bound."""
    actual, expected = (
        torch.as_tensor(each).detach().cpu().double() for each in (actual, expected)
    )
    assert actual.shape == expected.shape
    return ((actual - expected).norm() / expected.norm().clamp(min=1e-300)).item()


def scale_positions(layout, rows, cols):
    """The `[rows, cols]` positions of the scales in their buffer, and the buffer's length."""
    r, c = np.arange(rows)[:, None], np.arange(cols)[None, :]
    tiles = -(-cols // 4)
    if layout == LAYOUT_128X4:
        index = (r // 128 * tiles + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4
        return index, -(-rows // 128) * 128 * tiles * 4
    if layout == LAYOUT_8X4:
        return (r // 8 * tiles + c // 4) * 32 + r % 8 * 4 + c % 4, -(-rows // 8) * 8 * tiles * 4
    return r * cols + c, rows * cols


def lay_out(scales, layout, padding=0):
    """`[rows, cols]` scales as a flat buffer."""
    index, size = scale_positions(layout, *scales.shape)
    buffer = np.full(size, padding, scales.dtype)
    buffer[index] = scales
    return buffer


def linear_scales(buffer, layout, rows, cols):
    return buffer.reshape(-1)[scale_positions(layout, rows, cols)[0]]


def shuffle_rows(matrix):
    n = np.arange(len(matrix))
    shuffled = np.empty_like(matrix)
    shuffled[n // 32 * 32 + n % 4 * 8 + n % 32 // 4] = matrix
    return shuffled


def _blocks(x, size):
    return x.reshape(x.shape[0], x.shape[1] // size, size)


def _encode(blocks, multiplier, dtype):
    limit = F32(ml_dtypes.finfo(dtype).max)
    scaled = np.clip(blocks * multiplier[..., None].astype(F32), -limit, limit)
    codes = scaled.astype(dtype).view(np.uint8).reshape(len(blocks), np.prod(blocks.shape[1:]))
    return codes if dtype is E4M3 else codes[:, 0::2] | codes[:, 1::2] << 4


@np.errstate(all="ignore")
def quantize_nvfp4(x, global_scale, transformer_engine=False):
    """Packed values and linear scale bytes of float32 `x`. `global_scale` has 1 or M elements."""
    blocks = _blocks(x, 16)
    amax = np.abs(blocks).max(-1)
    g = np.asarray(global_scale, F32).reshape(-1, 1)
    sixth = F32(1) / F32(6)
    wanted = amax * (g * sixth) if transformer_engine else g * (amax * sixth)
    scales = np.where(amax == 0, F32(0), np.minimum(wanted, F32(448))).astype(E4M3)
    multiplier = np.minimum(F32(1) / (scales.astype(F32) * (F32(1) / g)), np.finfo(F32).max)
    flushed = amax == 0 if transformer_engine else scales.astype(F32) == 0
    return _encode(blocks, np.where(flushed, 0, multiplier), E2M1), scales.view(np.uint8)


@np.errstate(all="ignore")
def quantize_nvfp4_per_token(x, inverse_range):
    amax = np.abs(x).max(-1)
    token_scales = np.maximum(amax * F32(inverse_range), np.finfo(F32).tiny)
    return *quantize_nvfp4(x, F32(1) / token_scales), np.where(amax == 0, F32(0), token_scales)


@np.errstate(all="ignore")
def quantize_mx(x, dtype):
    """MXFP4 for `E2M1`, MXFP8 for `E4M3`: value bytes and linear scale bytes."""
    blocks = _blocks(x, 32)
    wanted = np.abs(blocks).max(-1) * (F32(1) / F32(ml_dtypes.finfo(dtype).max))
    exponent = np.clip(np.ceil(np.log2(wanted.astype(np.float64))), -127, 127)
    multiplier = np.where(exponent == -127, 0, 2.0**-exponent)
    return _encode(blocks, multiplier, dtype), (exponent + 127).astype(np.uint8)


def decode_e2m1(packed):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), packed.shape[1] * 2)
    return codes.view(E2M1).astype(np.float64)


def decode_e4m3(codes):
    return codes.view(E4M3).astype(np.float64)


def decode_ue8m0(codes):
    return np.where(codes == 0, 0, codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float64))


def apply_scales(values, scales):
    """Decoded `[M, K]` values times their decoded `[M, K / block]` scales."""
    return values * np.repeat(scales, values.shape[1] // scales.shape[1], axis=1)
