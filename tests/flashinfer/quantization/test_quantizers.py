"""What the quantizers do before any launch, and MXFP8 on the host."""

import importlib

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import flashinfer_gemm
from flashinfer_gemm import SfLayout, fp4_quantize, mxfp4_quantize, mxfp8_quantize, nvfp4_quantize
from tests import reference


@pytest.mark.parametrize("layout", [SfLayout.layout_128x4, SfLayout.layout_linear])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mxfp8_on_the_host(layout, dtype):
    every = torch.arange(1 << 16, dtype=torch.int32).to(torch.int16).view(dtype)
    x = torch.where(every.isfinite(), every, 0)[: 2 * 341 * 96].reshape(2, 341, 96)
    values, scales = mxfp8_quantize(x, alignment=64, sf_swizzle_layout=layout)
    padded = np.pad(reference.as_float32(x).reshape(-1, 96), ((0, 0), (0, 32)))
    expected = reference.quantize_mx(padded, reference.E4M3)
    np.testing.assert_array_equal(values.numpy(), expected[0].reshape(2, 341, 128), strict=True)
    np.testing.assert_array_equal(scales, reference.lay_out(expected[1], layout))


def test_mxfp8_on_the_host_takes_float32():
    x = torch.randn(9, 64, generator=torch.Generator().manual_seed(0))
    values, scales = mxfp8_quantize(x, is_sf_swizzled_layout=False)
    expected = reference.quantize_mx(x.numpy(), reference.E4M3)
    np.testing.assert_array_equal(values, expected[0])
    np.testing.assert_array_equal(scales, expected[1].ravel())


def test_fake_tensors_get_their_shapes_without_a_gpu():
    with FakeTensorMode():
        x = torch.empty(2, 5, 96, dtype=torch.bfloat16, device="cuda")
        results = [
            *fp4_quantize(x, 1.0),
            *nvfp4_quantize(x, 1.0, SfLayout.layout_linear, per_token_activation=True),
            *mxfp4_quantize(x, sfLayout=SfLayout.layout_8x4),
            *mxfp8_quantize(x, alignment=128),
        ]
    half = (2, 5, 48)
    shapes = [half, (128, 8), half, (10, 6), (10,), half, (16, 4), (2, 5, 128), (512,)]
    assert [tuple(result.shape) for result in results] == shapes


def test_fp8_fused_and_batched_results_get_their_shapes_without_a_gpu():
    with FakeTensorMode():
        x = torch.empty(2, 5, 320, dtype=torch.bfloat16, device="cuda")
        mask = torch.empty(2, dtype=torch.int32, device="cuda")
        matrix = torch.empty(5, 320, device="cuda")
        for results, shapes in (
            (flashinfer_gemm.fp8_quantize_per_tensor(x, 1.0)[:1], [(2, 5, 320)]),
            (flashinfer_gemm.fp8_quantize_per_tensor(x, silu_and_mul=True), [(2, 5, 160), (1,)]),
            (flashinfer_gemm.fp8_quantize_per_token(x), [(2, 5, 320), (2, 5, 1)]),
            (flashinfer_gemm.fp8_quantize_per_group(x), [(2, 5, 320), (2, 5, 3)]),
            (flashinfer_gemm.silu_and_mul_nvfp4_quantize(x, 1.0), [(10, 80), (128, 12)]),
            (flashinfer_gemm.nvfp4_batched_quantize(x, 1.0), [(2, 5, 160), (2, 2560)]),
            (flashinfer_gemm.mxfp8_grouped_quantize(x, mask), [(5, 384, 2), (32, 4, 1, 4, 3, 2)]),
        ):
            assert [tuple(result.shape) for result in results] == shapes
        scales = flashinfer_gemm.fp8_quantize_per_group(matrix, column_major_scales=True)[1]
        assert (scales.shape, scales.stride()) == ((5, 3), (1, 8))
        for arguments, message in (
            ((x, 128), "x must have rows of a multiple of group_size=128"),
            ((x, 40), "group_size must be"),
            ((x, 64, -1.0), "eps must be"),
            ((x, 64, 0.0, torch.uint8), "dst_dtype must be"),
            ((x, 64, 0.0, None, True), "column_major_scales needs a matrix"),
            ((matrix, 64, 0.0, None, False, True), "scale_tma_aligned needs"),
        ):
            with pytest.raises(ValueError, match=f"^{message}"):
                flashinfer_gemm.per_token_group_quant_8bit(*arguments)


@pytest.mark.parametrize("layout", [SfLayout.layout_128x4, SfLayout.layout_linear])
def test_mxfp8_comes_back(layout):
    x = torch.randn(131, 96, generator=torch.Generator().manual_seed(0))
    codes, scales = reference.quantize_mx(x.numpy(), reference.E4M3)
    expected = reference.apply_scales(reference.decode_e4m3(codes), reference.decode_ue8m0(scales))
    values, scales = mxfp8_quantize(x, sf_swizzle_layout=layout)
    for each in (values, values.view(torch.float8_e4m3fn)):
        actual = flashinfer_gemm.mxfp8_dequantize_host(each, scales, sf_swizzle_layout=layout)
        np.testing.assert_array_equal(actual.numpy(), expected.astype(np.float32), strict=True)


def test_an_export_serves_any_number_of_rows():
    class Model(torch.nn.Module):
        def forward(self, x):
            return (
                *nvfp4_quantize(x, 1.0, per_token_activation=True),
                *mxfp8_quantize(x),
                *flashinfer_gemm.per_token_group_quant_8bit(x, 32),
            )

    with FakeTensorMode():
        x = torch.empty(2, 5, 96, dtype=torch.bfloat16, device="cuda")
    rows = {"x": {1: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(Model(), (x,), dynamic_shapes=rows, strict=True)
    assert program.graph_module.code.count("flashinfer_gemm.quantize") == 3


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: fp4_quantize(x, 1.0), "input must be a CUDA tensor"),
        (lambda x: fp4_quantize(x), "global_scale"),
        (lambda x: flashinfer_gemm.fp8_quantize_per_token(x), "x must be a CUDA tensor"),
        (lambda x: flashinfer_gemm.nvfp4_batched_quantize(x, 1.0), "a must have the shape"),
        (lambda x: flashinfer_gemm.mxfp8_grouped_quantize(x[None], [2]), "mask must be a tensor"),
        (lambda x: fp4_quantize(x, 1.0, 32), "sf_vec_size"),
        (lambda x: fp4_quantize(x, 1.0, 16, True), "sf_vec_size"),
        (lambda x: fp4_quantize(x, 1.0, backend="triton"), "backend"),
        (lambda x: nvfp4_quantize(x, None), "a_global_sf"),
        (lambda x: nvfp4_quantize(x, 1.0, "linear"), "sfLayout"),
        (lambda x: nvfp4_quantize(x, 1.0, SfLayout.layout_8x4, do_shuffle=True), "do_shuffle"),
        (lambda x: nvfp4_quantize(x, 1.0, sf_vec_size=32), "sf_vec_size"),
        (lambda x: fp4_quantize(x.numpy(), 1.0), "input must be a tensor"),
        (lambda x: mxfp4_quantize(x.numpy()), "a must be a tensor"),
        (lambda x: mxfp8_quantize(x, sf_swizzle_layout=True), "sf_swizzle_layout must be an Sf"),
        (lambda x: mxfp8_quantize(x, SfLayout.layout_128x4), "is_sf_swizzled_layout"),
        (lambda x: mxfp8_quantize(x, "linear"), "is_sf_swizzled_layout"),
        (lambda x: mxfp4_quantize(x, "auto", SfLayout.layout_linear), "enable_pdl"),
        (lambda x: mxfp8_quantize(x, alignment=48), "alignment"),
        (lambda x: mxfp8_quantize(x.double()), "input"),
        (lambda x: mxfp8_quantize(x[:, :16]), "input"),
        (lambda x: mxfp8_quantize(x, sf_swizzle_layout=SfLayout.layout_8x4), "sf_swizzle_layout"),
    ],
)
def test_refusals(call, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        call(torch.ones(2, 32, dtype=torch.float16))


@pytest.mark.parametrize("option", ["expanded_idx_to_permuted_idx", "out_scale", "nvfp4_4over6"])
def test_options_that_are_not_implemented_are_refused_by_name(option):
    with pytest.raises(NotImplementedError, match=option):
        nvfp4_quantize(torch.ones(2, 32), 1.0, **{option: torch.ones(1)})


@pytest.mark.parametrize(
    "path",
    [
        "activation.silu_and_mul_scaled_nvfp4_experts_quantize",
        "fp4_quantization.SfLayout",
        "fp4_quantization.nvfp4_block_scale_interleave",
        "fp8_quantization.mxfp8_quantize",
        "quantization.fp4_quantization.shuffle_matrix_sf_a",
        "quantization.fp8_quantization.mxfp8_quantize",
        "quantization.mxfp4_dequantize",
        "tllm_enums.SfLayout",
    ],
)
def test_upstream_import_paths(path):
    module, name = f"flashinfer_gemm.{path}".rsplit(".", 1)
    assert getattr(importlib.import_module(module), name) is getattr(flashinfer_gemm, name)
