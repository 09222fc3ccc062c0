"""The quantizers against torchao's, with each difference pinned down."""

import numpy as np
import pytest
import torch

import flashinfer_gemm
from tests import reference

mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
utils = pytest.importorskip("torchao.prototype.mx_formats.utils")


@pytest.fixture
def x():
    return torch.randn(300, 2080, generator=torch.Generator().manual_seed(0)).bfloat16().cuda()


@pytest.mark.parametrize("dtype", [torch.float4_e2m1fn_x2, torch.float8_e4m3fn])
def test_mx_formats_equal_its_round_up_mode(x, dtype):
    quantize = (
        flashinfer_gemm.mxfp8_quantize
        if dtype == torch.float8_e4m3fn
        else flashinfer_gemm.mxfp4_quantize
    )
    values, scales = quantize(x)
    their_scales, their_values = mx.to_mx(x, dtype, 32, mx.ScaleCalculationMode.RCEIL)
    assert torch.equal(values.view(torch.uint8), their_values.view(torch.uint8))
    assert torch.equal(scales.flatten(), utils.to_blocked(their_scales.view(torch.uint8)).flatten())


def test_nvfp4_differs_only_at_ties(x):
    """torchao divides where the kernel multiplies by a reciprocal, so a tie can fall either way."""
    g = 448 * 6 / x.float().abs().max()
    ours = flashinfer_gemm.fp4_quantize(x, g, is_sf_swizzled_layout=False)
    theirs = nvfp4.nvfp4_quantize(x, 16, 1 / g)[::-1]
    values = [reference.decode_e2m1(reference.as_bytes(each[0])) for each in (ours, theirs)]
    scales = [reference.decode_e4m3(reference.as_bytes(each[1])) for each in (ours, theirs)]
    exact = reference.as_float32(x).astype(np.float64) * g.item()

    wanted = np.abs(exact).reshape(len(x), -1, 16).max(-1) / 6
    differs = scales[0] != scales[1]
    np.testing.assert_allclose((scales[0] + scales[1])[differs] / 2, wanted[differs], rtol=1e-6)

    scaled = reference.apply_scales(exact, 1 / scales[0])
    differs = (values[0] != values[1]) & ~differs.repeat(16, axis=1)
    np.testing.assert_allclose((values[0] + values[1])[differs] / 2, scaled[differs], rtol=1e-6)


def test_nvfp4_flushes_a_block_whose_scale_torchao_raises_to_the_smallest_normal(x):
    tiny, one = x * 2**-16, torch.ones(()).cuda()
    assert not flashinfer_gemm.fp4_quantize(tiny, one)[1].any()
    assert (nvfp4.nvfp4_quantize(tiny, 16, one)[0].float() == 2**-6).all()
