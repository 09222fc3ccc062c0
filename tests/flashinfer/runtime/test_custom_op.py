"""Launches are operators to a tracer and plain calls otherwise."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from flashinfer_gemm.runtime import custom_op


@custom_op("test_scale", mutates=("out",))
def launch(x: torch.Tensor, out: torch.Tensor, factor: float) -> None:
    out.numpy()[:] = x.numpy() * factor + 0 * x.data_ptr()  # Opaque to tracers, as a kernel is.


def scale(x):
    out = torch.empty_like(x)
    launch(x, out, 3.0)
    return out + 1


def test_compiles_as_one_graph():
    compiled = torch.compile(scale, fullgraph=True, backend="aot_eager", dynamic=True)
    for size in (3, 5):
        assert compiled(torch.ones(size)).tolist() == [4.0] * size


def test_a_trace_records_the_operator():
    assert "flashinfer_gemm.test_scale" in make_fx(scale, tracing_mode="fake")(torch.ones(3)).code


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_jit_trace_replays_the_launch():
    assert torch.jit.trace(scale, torch.ones(3))(torch.full((3,), 2.0)).tolist() == [7.0] * 3


def test_eager_calls_skip_the_dispatcher():
    with torch.autograd.profiler.profile() as profile:
        assert scale(torch.ones(1)).item() == 4
    names = {event.name for event in profile.function_events}
    assert "aten::add" in names
    assert "flashinfer_gemm::test_scale" not in names
