"""The linear layer of examples/nvfp4_linear.py, used as modules are."""

import runpy
from pathlib import Path

import pytest
import torch

from tests import reference


@pytest.fixture
def layers():
    example = Path(__file__).parents[2] / "examples/nvfp4_linear.py"
    torch.manual_seed(0)
    layer = torch.nn.Linear(1024, 256, device="cuda", dtype=torch.bfloat16)
    return layer, runpy.run_path(str(example))["Nvfp4Linear"](layer)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_follows_the_model_to_another_dtype(layers, dtype):
    layer, quantized = (each.to(dtype) for each in layers)
    x = torch.randn(2, 8, 1024, device="cuda", dtype=dtype)
    assert quantized(x).dtype == dtype
    assert reference.relative_error(quantized(x), layer(x)) < 0.15


def test_no_tokens_and_zeros(layers):
    layer, quantized = layers
    for shape in ((2, 0, 1024), (3, 1024)):
        x = torch.zeros(shape, device="cuda", dtype=torch.bfloat16)
        assert torch.equal(quantized(x), layer(x))
