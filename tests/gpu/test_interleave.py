"""The scale helpers' kernel against the index formulas."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import flashinfer_gemm
from tests import reference

pytestmark = pytest.mark.usefixtures("poisoned_outputs")


def random_scales(*shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(1, 127, shape, dtype=torch.uint8, generator=generator).cuda()


def laid_out(matrices):
    return np.concatenate([reference.lay_out(each, reference.LAYOUT_128X4) for each in matrices])


@given(
    batch=st.integers(1, 3),
    rows=st.sampled_from([128, 256]) | st.integers(0, 300),
    cols=st.sampled_from([4, 32, 36, 64]) | st.integers(0, 70),
    dtype=st.sampled_from([torch.uint8, torch.bfloat16]),
    offset=st.integers(0, 2),
)
def test_interleave(batch, rows, cols, dtype, offset):
    scales = random_scales(offset + batch * rows * cols).to(dtype)[offset:].view(batch, rows, cols)
    actual = flashinfer_gemm.block_scale_interleave(scales)
    assert actual.dtype == dtype
    expected = laid_out(reference.as_float32(scales))
    np.testing.assert_array_equal(reference.as_float32(actual), expected)


@pytest.mark.parametrize(("rows", "epilogue_tile_m"), [(160, 128), (256, 128), (144, 64)])
def test_shuffle_of_a_view(rows, epilogue_tile_m):
    scales = random_scales(37, rows).view(torch.float8_e4m3fn).T
    actual = flashinfer_gemm.shuffle_matrix_sf_a(scales, epilogue_tile_m)
    shuffled = flashinfer_gemm.shuffle_matrix_a(scales.cpu(), epilogue_tile_m)
    assert actual.dtype == scales.dtype
    expected = laid_out([reference.as_bytes(shuffled)])
    np.testing.assert_array_equal(reference.as_bytes(actual), expected)


def test_compiles_as_one_graph_with_dynamic_rows():
    compiled = torch.compile(flashinfer_gemm.block_scale_interleave, fullgraph=True, dynamic=True)
    for rows in (70, 300):
        scales = random_scales(rows, 12)
        np.testing.assert_array_equal(compiled(scales).cpu(), laid_out([scales.cpu().numpy()]))
