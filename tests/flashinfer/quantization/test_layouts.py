"""The layout helpers against the index formulas."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import flashinfer_gemm
from tests import reference


def random_bytes(*shape):
    return torch.randint(
        1, 127, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )


@given(batch=st.integers(1, 3), rows=st.integers(0, 260), cols=st.integers(0, 10))
def test_interleave_pads_each_matrix_with_zeros(batch, rows, cols):
    scales = random_bytes(batch, rows, cols)
    expected = np.concatenate([reference.lay_out(each, 0) for each in scales.numpy()])
    np.testing.assert_array_equal(flashinfer_gemm.block_scale_interleave(scales), expected)
    wide = flashinfer_gemm.block_scale_interleave(scales.bfloat16())
    assert wide.dtype == torch.bfloat16
    np.testing.assert_array_equal(wide.float(), expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :128].T[:, :8],
        lambda x: x[:128, 1:9],
        lambda x: x.flatten()[1:513].view(128, 4),
        lambda x: x[:128, :4].view(torch.float8_e4m3fn),
    ],
)
def test_interleave_takes_views_and_fills_out(view):
    scales = view(random_bytes(128, 130))
    out = scales.new_empty(scales.numel())
    assert flashinfer_gemm.block_scale_interleave(scales, out=out) is out
    expected = reference.lay_out(reference.as_bytes(scales), 0)
    np.testing.assert_array_equal(reference.as_bytes(out), expected)


def test_out_may_be_the_input_and_autograd_learns_of_the_write():
    scales = random_bytes(128, 8)
    expected, version = reference.lay_out(scales.numpy(), 0), scales._version
    flashinfer_gemm.block_scale_interleave(scales, out=scales.view(-1))
    np.testing.assert_array_equal(scales.view(-1), expected)
    assert scales._version > version


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*jit.trace")
@pytest.mark.parametrize(
    "tracer",
    [torch.jit.trace, lambda f, _: torch.compile(f, backend="aot_eager", dynamic=True)],
    ids=["jit", "compile"],
)
def test_traced_helpers_write_to_a_view_where_eager_ones_do(tracer):
    def helpers(scales):
        buffer = scales.new_zeros(3, scales.numel())
        shuffled = flashinfer_gemm.shuffle_matrix_a(scales, 128)
        flashinfer_gemm.block_scale_interleave(shuffled, out=buffer[1])
        return buffer

    traced = tracer(helpers, random_bytes(128, 8))
    for rows in (128, 256):
        scales = random_bytes(rows, 8).flip(0)
        assert torch.equal(traced(scales), helpers(scales))


def test_shuffles():
    matrix = random_bytes(96, 6)
    expected = reference.shuffle_rows(matrix.numpy())
    np.testing.assert_array_equal(flashinfer_gemm.shuffle_matrix_a(matrix, 128), expected)
    scales = flashinfer_gemm.shuffle_matrix_sf_a(matrix, 128)
    np.testing.assert_array_equal(scales, reference.lay_out(expected, 0))


def test_the_helpers_compile_as_one_graph():
    def helpers(values, scales):
        shuffled = flashinfer_gemm.shuffle_matrix_a(values, 128)
        return flashinfer_gemm.mxfp4_dequantize(
            shuffled, flashinfer_gemm.shuffle_matrix_sf_a(scales, 128)
        )

    tensors = random_bytes(64, 48), random_bytes(64, 3)
    compiled = torch.compile(helpers, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(*tensors), helpers(*tensors))


def test_a_smaller_epilogue_tile_shuffles_in_groups_of_16():
    order = flashinfer_gemm.shuffle_matrix_a(torch.arange(16)[:, None], 64).flatten()
    assert order.tolist() == [*range(0, 16, 2), *range(1, 16, 2)]
    scales = random_bytes(144, 5)
    expected = reference.lay_out(flashinfer_gemm.shuffle_matrix_a(scales, 64).numpy(), 0)
    np.testing.assert_array_equal(flashinfer_gemm.shuffle_matrix_sf_a(scales, 64), expected)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: flashinfer_gemm.block_scale_interleave(x.float()), "unswizzled_sf"),
        (lambda x: flashinfer_gemm.block_scale_interleave(x[0]), "unswizzled_sf"),
        (lambda x: flashinfer_gemm.block_scale_interleave(x, out=x.flatten()), "out"),
        (lambda x: flashinfer_gemm.shuffle_matrix_a(x[:16], 128), "input_tensor"),
        (lambda x: flashinfer_gemm.shuffle_matrix_a(x, 0), "epilogue_tile_m"),
        (lambda x: flashinfer_gemm.shuffle_matrix_sf_a(x.float(), 128), "input_tensor"),
        (lambda x: flashinfer_gemm.shuffle_matrix_sf_a(x, 128, 8), "num_elts_per_sf"),
    ],
)
def test_refusals(call, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        call(random_bytes(32, 4))
