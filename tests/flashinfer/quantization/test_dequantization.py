"""The dequantizers against ml_dtypes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flashinfer_gemm import SfLayout, e2m1_and_ufp8sf_scale_to_float, mxfp4_dequantize
from tests import reference

shapes = {
    "rows": st.integers(0, 140),
    "blocks": st.integers(1, 9),
    "layout": st.sampled_from(SfLayout),
}


def quantized(rows, blocks, block_size, layout, scale_limit):
    rng = np.random.default_rng(rows)
    values = rng.integers(0, 256, (rows, blocks * block_size // 2), np.uint8)
    scales = rng.integers(0, scale_limit, (rows, blocks), np.uint8)
    buffer = reference.lay_out(scales, layout, padding=0xFF)
    return values, scales, (torch.from_numpy(values), torch.from_numpy(buffer))


@given(**shapes, scaling=st.sampled_from(["none", "tensor", "row"]))
def test_nvfp4(rows, blocks, layout, scaling):
    values, scales, tensors = quantized(rows, blocks, 16, layout, 128)
    g = {"none": None, "tensor": torch.tensor(0.3), "row": torch.linspace(1, 2, rows)}[scaling]
    actual = e2m1_and_ufp8sf_scale_to_float(*tensors, g, 16, 1, layout != 2, layout == 1)
    expected = reference.apply_scales(reference.decode_e2m1(values), reference.decode_e4m3(scales))
    if g is not None:
        expected *= g.numpy().reshape(-1, 1)
    np.testing.assert_array_equal(actual.numpy(), expected.astype(np.float32), strict=True)


@pytest.mark.parametrize("g", [0.3, torch.tensor(0.3, requires_grad=True)])
def test_the_global_scale_may_be_a_number_or_come_from_a_parameter(g):
    tensors = quantized(3, 2, 16, 0, 127)[2]
    expected = e2m1_and_ufp8sf_scale_to_float(*tensors, torch.tensor(0.3))
    np.testing.assert_array_equal(e2m1_and_ufp8sf_scale_to_float(*tensors, g).numpy(), expected)


@given(**shapes)
def test_mxfp4_has_no_global_scale_and_reads_byte_zero_as_zero(rows, blocks, layout):
    values, scales, tensors = quantized(rows, blocks, 32, layout, 250)
    expected = reference.apply_scales(reference.decode_e2m1(values), reference.decode_ue8m0(scales))
    np.testing.assert_array_equal(mxfp4_dequantize(*tensors, layout), expected)
    flags = (layout != 2, layout == 1)
    actual = e2m1_and_ufp8sf_scale_to_float(*tensors, torch.tensor(5.0), 32, 0, *flags)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda q, s: mxfp4_dequantize(q.int(), s), "a_fp4"),
        (lambda q, s: mxfp4_dequantize(q[:, :8], s), "a_fp4"),
        (lambda q, s: mxfp4_dequantize(q, s, SfLayout.layout_linear), "a_sf"),
        (lambda q, s: mxfp4_dequantize(q, s.view(torch.float8_e4m3fn)), "a_sf"),
        (lambda q, s: mxfp4_dequantize(q, s.view(128, 4).T), "a_sf"),
        (lambda q, s: mxfp4_dequantize(q.T.contiguous().T, s), "a_fp4"),
        (lambda q, s: mxfp4_dequantize(q, s, 3), "sfLayout"),
        (lambda q, s: e2m1_and_ufp8sf_scale_to_float(q, s, torch.ones(2)), "global_scale_tensor"),
        (lambda q, s: e2m1_and_ufp8sf_scale_to_float(q, s, sf_vec_size=8), "sf_vec_size"),
        (lambda q, s: e2m1_and_ufp8sf_scale_to_float(q, s, ufp8_type=2), "ufp8_type"),
    ],
)
def test_refusals(call, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        call(*quantized(3, 1, 32, 0, 128)[2])
