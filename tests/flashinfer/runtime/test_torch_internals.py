"""PyTorch's private functions still do what the eager calls count on."""

import runpy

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


def test_private_names_that_disappear_have_substitutes(monkeypatch):
    with monkeypatch.context() as gone:
        for name in ("_dynamo", "_len_torch_dispatch_stack", "_is_tracing", "_increment_version"):
            gone.delattr(torch._C, name)
        substitutes = runpy.run_path(torch_internals.__file__)
    assert substitutes["count_dispatch_modes"]() > 0
    assert not substitutes["is_jit_tracing"]()
    written = torch.zeros(1)
    substitutes["increment_version"]((written,))
    assert written._version == 1
    with FakeTensorMode():
        made = substitutes["allocator"]((2, 8), torch.float16)()
    assert (made.shape, made.dtype, made.is_cuda) == ((2, 8), torch.float16, True)
