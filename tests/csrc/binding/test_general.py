"""`matmul` describes every format, group and part of the epilogue to the kernels, or refuses it."""

import pytest
import torch

from flashinfer_gemm.gemm import dispatch, samples
from flashinfer_gemm.gemm.formats import FORMATS
from tests.csrc.binding.test_refusals import refuses, tensors_of
from tests.gpu.gemm_cases import make


def test_python_knows_the_formats_of_the_kernels():
    with pytest.raises(ValueError, match=f"^format must be one of {', '.join(FORMATS)}, not 'x'"):
        make("matmul_fp8")(format="x")


def test_every_sample_is_a_valid_call_and_so_are_its_first_rows(problems, monkeypatch):
    monkeypatch.setattr(
        samples, "SIZES", [samples.Size(140, 32, k, torch.float16, True) for k in (256, 160)]
    )
    for sample in samples.make(torch.device("cpu")):
        for m in (140, 129, 5):
            dispatch._launch(sample.call.first_rows(m))
            assert problems[-1]["m"] == m, sample.name
    assert len(problems) > 12 * len(FORMATS)


@pytest.mark.parametrize(
    ("format", "value_bytes", "scale_bytes"),
    [
        ("bf16_nvfp4", 208 * 256, 208 * 32),
        ("fp8_mxfp4", 208 * 256, 208 * 16),
        ("fp16_groupwise", 200 * 512, 2 * 4 * 4),
        ("mxfp8_mxfp4", 200 * 256, 256 * 16),
    ],
)
def test_the_steps_from_one_group_to_the_next(problems, format, value_bytes, scale_bytes):
    case = make(f"matmul_{format}+groups", n=200)
    case()
    case(**{name: case.arguments[name][0] for name in ("alpha", "column_scales", "bias")})
    assert [problems[0][f"b_{x}batch_stride"] for x in ("", "scale_")] == [value_bytes, scale_bytes]
    for problem, strides in zip(problems, ([1, 200, 200], [0, 0, 0]), strict=True):
        assert problem["batch"] == 5
        assert [problem[f"{x}_stride"] for x in ("tensor_scale", "column_scale", "bias")] == strides


def test_leading_dimensions_are_rows(problems):
    case = make("matmul_groupwise+scales")
    a, a_scale = case.arguments["a"].repeat(1, 2)[:, :512], case.arguments["a_scale"]
    assert case(a=a.view(2, 1, 12, 512), a_scale=a_scale.view(2, 1, 12, 4)).shape == (2, 1, 12, 256)
    assert case(a=a[0], a_scale=a_scale[0], row_scales=None).shape == (256,)
    assert [(each["m"], each["a_row_stride"]) for each in problems] == [(24, 1024), (1, 512)]
    refuses(case, "a", a.view(2, 12, 512).transpose(0, 1), "evenly spaced")


def test_the_shape_of_float_scales_tells_how_many_rows_share_one(problems):
    case = make("matmul_bf16_groupwise")
    case()
    case(b_scale=torch.ones(256, 4))
    assert [each["b_scale_rows_log2"] for each in problems] == [7, 0]
    refuses(case, "b_scale", torch.ones(4, 4), "size 2")


@pytest.mark.parametrize("format", FORMATS)
def test_each_tensor_is_checked(format):
    case = make(f"matmul_{format}+groups")
    for name, tensor in tensors_of(case):
        refuses(case, name, torch.empty_like(tensor, dtype=torch.int16), "int16")
        refuses(case, name, tensor[..., :-1].contiguous())
        if name != "a":
            refuses(case, name, tensor[:-1])


def test_nothing_is_silently_left_out():
    refuses(make("matmul_bf16_fp8"), "b_scale", torch.ones(256), "must be None")
    refuses(make("matmul_fp8"), "a_scale", torch.ones(24), "must be None")
    refuses(make("matmul_fp8"), "a_rows", torch.zeros(24, dtype=torch.int32), "must be None")
    refuses(make("matmul_bf16_mxfp4"), "column_scales", None, "must be given")
    with pytest.raises(ValueError, match=r"^b must be prepared from a weight of size \[240,"):
        make("matmul_bf16_nvfp4")(n=240)
