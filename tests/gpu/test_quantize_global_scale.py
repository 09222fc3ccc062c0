"""NVFP4's global scale: every way to give a good one, and what becomes of a bad one."""

import math

import numpy as np
import pytest
import torch

from flashinfer_gemm import SfLayout, fp4_quantize, nvfp4_quantize
from tests import reference
from tests.gpu.test_quantize import PER_TOKEN, assert_same, expect, random_matrix

BAD = [0.0, -0.0, -1.0, -math.inf, math.nan, 1e-40]


@pytest.mark.parametrize("quantize", [fp4_quantize, nvfp4_quantize])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_float_dtype_on_any_device(quantize, device, dtype):
    x = random_matrix(12, 64)
    per_row = torch.linspace(0.3, 90, 24, dtype=dtype, device=device)[::2]
    for g in (per_row[5], per_row[5:6], per_row, per_row[:, None], torch.nn.Parameter(per_row[7])):
        assert_same(quantize(x, g), expect("nvfp4", x, reference.as_float32(g)))


def test_a_scale_on_the_cpu_can_be_captured():
    x, g, graph = random_matrix(12, 64), torch.tensor(40.3), torch.cuda.CUDAGraph()
    fp4_quantize(x, g)
    with torch.cuda.graph(graph):
        result = fp4_quantize(x, g)
    graph.replay()
    assert_same(result, expect("nvfp4", x))


@pytest.mark.parametrize("kind", [float, torch.tensor, lambda g: torch.tensor(g).double().cuda()])
def test_a_compiled_call_takes_ever_new_scales(kind):
    torch.compiler.reset()
    x, compiled = random_matrix(12, 64), torch.compile(nvfp4_quantize, fullgraph=True)
    for step in range(12):
        assert_same(compiled(x, kind(40.3 + step)), expect("nvfp4", x, 40.3 + step))


@pytest.mark.parametrize("g", BAD)
@pytest.mark.parametrize("kind", [float, np.float32, torch.tensor])
def test_a_bad_scale_on_the_host_is_refused(g, kind):
    x = random_matrix(12, 64)
    for options in ({}, {"per_token_activation": True}):
        nvfp4_quantize(x, 1.0, **options)
        with pytest.raises(ValueError, match=r"^a_global_sf must be a positive number"):
            nvfp4_quantize(x, kind(g), **options)


def test_the_scale_that_a_tensor_of_zeros_gives_is_accepted():
    x = torch.zeros(3, 32, dtype=torch.float16, device="cuda")
    for result in (fp4_quantize(x, math.inf), fp4_quantize(x, 0.0, is_global_scale_inversed=True)):
        assert not any(each.any() for each in result)
    with pytest.raises(ValueError, match=r"^global_scale must be a positive number"):
        fp4_quantize(x, math.inf, is_global_scale_inversed=True)


@pytest.mark.parametrize("bad", [*BAD, math.inf])
@pytest.mark.parametrize("engine", ["0", "1"])
def test_a_bad_scale_on_the_gpu_gives_nan_for_its_row(monkeypatch, bad, engine):
    monkeypatch.setenv("FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH", engine)
    x = torch.ones(2, 48, dtype=torch.float16, device="cuda")
    x[:, 32:] = 0
    for good, code, options in ((6.0, 0x38, {}), (PER_TOKEN, 0x7E, {"per_token_activation": True})):
        g = torch.tensor([good, bad], device="cuda")
        _, scales, *factors = nvfp4_quantize(x, g, SfLayout.layout_linear, **options)
        assert scales.tolist() == [[code, code, 0], [0x7F, 0x7F, 0]]
        assert all(each.isnan().tolist() == [False, True] for each in factors)
