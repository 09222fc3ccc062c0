"""What the operators decide before they reach a module."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import flashinfer_gemm
from flashinfer_gemm.gemm import gemm_fp8_nt_groupwise
from flashinfer_gemm.trtllm_low_latency_gemm import prepare_low_latency_gemm_weights
from flashinfer_gemm.utils import BackendSupportedError
from tests import reference


def empty(*shape):
    return torch.empty(shape, dtype=torch.uint8)


# Each operator, arguments of the right ranks for M = 3 and N = 64, and the result's shape.
X = empty(1)
CALLS = {
    "mm_fp8": (flashinfer_gemm.mm_fp8, [empty(3, 256), empty(2, 64, 128)], {}),
    "bmm_fp8": (
        flashinfer_gemm.bmm_fp8,
        [empty(2, 3, 32), empty(2, 32, 64), 1.0, 1.0, torch.bfloat16],
        {},
    ),
    "groupwise": (
        gemm_fp8_nt_groupwise,
        [empty(3, 128), empty(64, 128), X, X],
        {"scale_major_mode": "K"},
    ),
    "mm_fp4": (flashinfer_gemm.mm_fp4, [empty(3, 32), empty(32, 64), X, X], {}),
    "mm_mxfp8": (flashinfer_gemm.mm_mxfp8, [empty(3, 32), empty(32, 64), X, X], {}),
    "mm_bf16_fp4": (
        flashinfer_gemm.mm_bf16_fp4,
        [empty(3, 64), empty(4, 1, 512), X],
        {"backend": "cudnn"},
    ),
}


def call(name, **options):
    function, arguments, defaults = CALLS[name]
    return function(*arguments, **defaults | options)


@pytest.mark.parametrize("name", CALLS)
def test_a_tracer_learns_the_result_without_a_gpu(name):
    with FakeTensorMode(allow_non_fake_inputs=True):
        out = call(name, skip_check=True)
    assert out.shape == ((2, 3, 64) if name == "bmm_fp8" else (3, 64))
    assert out.dtype == torch.bfloat16


@pytest.mark.parametrize("name", CALLS)
def test_cpu_tensors_are_refused(name):
    with pytest.raises(ValueError, match=r"^[aA] must be a CUDA tensor"):
        call(name)


@pytest.mark.parametrize("name", CALLS)
def test_backends_and_capabilities(name):
    function = CALLS[name][0]
    with pytest.raises(BackendSupportedError, match=r"backend must be one of .*not 'marlin'"):
        call(name, backend="marlin")
    known = "cutlass" if name != "mm_bf16_fp4" else "cudnn"
    assert function.is_backend_supported(known)
    assert not function.is_backend_supported("marlin", 100)
    supported = [
        cc for cc in (75, 80, 87, 90, 107, 121) if function.is_backend_supported(known, cc)
    ]
    assert supported == [80, 87, 90, 107, 121]
    assert not function.is_compute_capability_supported(75)


@pytest.mark.parametrize("cc", [9, 9.0, "90", (9, 0)])
def test_a_capability_in_another_form_is_refused(cc):
    with pytest.raises(ValueError, match=r"^cc must be .* such as 90"):
        flashinfer_gemm.mm_fp4.is_compute_capability_supported(cc)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mm_fp8", {"out_dtype": torch.float32}),
        ("mm_fp8", {"out": torch.empty(3, 64, dtype=torch.float16)}),
        ("mm_fp4", {"block_size": 32}),
        ("mm_fp4", {"use_nvfp4": False}),
        ("mm_bf16_fp4", {"block_size": 32}),
        ("groupwise", {"scale_major_mode": None}),
        ("groupwise", {"scale_major_mode": "K", "backend": "trtllm"}),
        ("groupwise", {"scale_granularity_mnk": (1, 64, 64)}),
        ("groupwise", {"mma_sm": 3}),
    ],
)
def test_options_are_refused_by_name(name, options):
    with pytest.raises(ValueError, match=rf"\b{next(iter(options))}\b"):
        call(name, **options)


def test_unprepared_weights_are_told_where_to_go():
    with pytest.raises(ValueError, match="prepare_low_latency_gemm_weights"):
        flashinfer_gemm.mm_fp8(empty(3, 256), empty(64, 256))
    with pytest.raises(ValueError, match="prepare_bf16_fp4_weights"):
        flashinfer_gemm.mm_bf16_fp4(empty(3, 64), empty(64, 32), X, backend="cudnn")


def test_the_transposed_weight_of_mm_fp4_is_not_prepared_as_another_weight():
    with pytest.raises(ValueError, match=r"^b must .* not the \.T"):
        flashinfer_gemm.prepare_bf16_fp4_weights(empty(128, 128).T, empty(16, 128), backend="cudnn")


@pytest.mark.parametrize("storage", ["plain", "offset", "transposed"])
def test_low_latency_weights_are_shuffled_and_blocked(storage):
    values = np.random.default_rng(0).integers(0, 256, (96, 384), np.uint8)
    w = {
        "plain": empty(96, 384),
        "offset": empty(96 * 384 + 1)[1:].view(96, 384),
        "transposed": empty(384, 96).T,
    }[storage].copy_(torch.from_numpy(values))
    prepared = prepare_low_latency_gemm_weights(w.view(torch.float8_e4m3fn), {})
    expected = reference.shuffle_rows(values).reshape(96, 3, 128).transpose(1, 0, 2)
    assert prepared.dtype == torch.float8_e4m3fn
    assert prepared.is_contiguous()
    assert np.array_equal(reference.as_bytes(prepared), expected)


@pytest.mark.parametrize("w", [empty(48, 128), empty(32, 64), empty(128), torch.empty(32, 128)])
def test_low_latency_weights_that_do_not_fit_are_refused(w):
    with pytest.raises(ValueError, match=r"^w must"):
        prepare_low_latency_gemm_weights(w, {})
