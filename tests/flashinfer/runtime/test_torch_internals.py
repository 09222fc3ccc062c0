"""PyTorch's private functions still do what the eager calls count on."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from flashinfer_gemm.runtime import torch_internals


@pytest.mark.parametrize("shape", [(7,), (0, 16), (1, 16), torch.Size([2, 3, 8])])
def test_an_allocator_acts_as_empty(monkeypatch, shape):
    # One function in PyTorch is behind this and its CUDA twin.
    on_cpu = torch._C._dynamo.guards._empty_strided_cpu
    monkeypatch.setattr(torch_internals, "_empty_strided_cuda", on_cpu)
    actual = torch_internals.allocator(shape, torch.float16)()
    expected = torch.empty(shape, dtype=torch.float16)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.stride() == expected.stride()


def test_a_tracer_counts_as_a_dispatch_mode():
    assert torch_internals.count_dispatch_modes() == 0
    with FakeTensorMode():
        assert torch_internals.count_dispatch_modes() == 1
