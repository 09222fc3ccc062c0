"""A result lands in the same place in eager mode, when compiled, exported or traced."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from flashinfer_gemm import mm_fp8
from flashinfer_gemm.gemm import arguments, dispatch

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")

W = torch.arange(2 * 8 * 16.0).view(2, 8, 16).remainder(7).to(torch.float8_e4m3fn)


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    """Puts a kernel on the CPU, which tracers and autograd can see no more of than a real one."""
    calls = []

    def launch(call):
        calls.append(call)
        a, b = (torch.from_dlpack(each).float().numpy() for each in (call.a, call.b))
        product = torch.from_numpy(a @ b.T * float(1 if call.alpha is None else call.alpha))
        torch.from_dlpack(call.out).copy_(product)

    monkeypatch.setattr(dispatch, "_launch", launch)
    for module in (arguments, dispatch):
        monkeypatch.setattr(module, "check_on_gpu", lambda name, tensor: None)
    torch.compiler.reset()
    return calls


def tokens(m):
    return torch.arange(m * 16.0).view(m, 16).remainder(m).to(torch.float8_e4m3fn)


class IntoViews(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("w", W)

    def forward(self, a):
        m = a.shape[0]
        stacked, wide = (a.new_zeros(size, dtype=torch.bfloat16) for size in ((2, m, 8), (m, 24)))
        for i in range(2):
            mm_fp8(a, self.w[i], out=stacked[i], backend="auto")
            mm_fp8(a, self.w[i], 0.5, out=wide[:, 8 * i + 8 : 8 * i + 16], backend="auto")
        return stacked, wide, mm_fp8(a, self.w[1], backend="auto")


TRACERS = {
    "compile": lambda module: torch.compile(module, fullgraph=True, backend="aot_eager"),
    "export": lambda module: (
        torch.export.export(module, (tokens(3),), dynamic_shapes=[{0: torch.export.Dim("m")}])
        .run_decompositions()
        .module()
    ),
    "jit.trace": lambda module: torch.jit.trace(module, tokens(3), check_trace=False),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_views_receive_their_results(tracer, launched):
    traced = TRACERS[tracer](IntoViews())
    for m in (3, 5, 9):
        launched.clear()
        actual = traced(tokens(m))
        # Inductor, which this test has no compiler for, loses the offset of a view.
        assert all(call.out.storage_offset() == 0 for call in launched)
        assert all(map(torch.equal, actual, IntoViews()(tokens(m))))
        assert actual[0][1].equal((tokens(m).float() @ W[1].float().T).bfloat16())


def test_a_number_as_a_scale_is_not_compiled_in():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(mm_fp8, fullgraph=True, backend=counter)
    for step in range(12):
        operands = tokens(3), W[0], 1.5 + step
        assert compiled(*operands, backend="auto").equal(mm_fp8(*operands, backend="auto"))
    assert counter.frame_count <= 2


def test_autograd_notices_an_overwritten_tensor():
    out = torch.ones(3, 8, dtype=torch.bfloat16)
    loss = (torch.ones_like(out, requires_grad=True) * out).sum()
    mm_fp8(tokens(3), W[0], out=out, backend="auto")
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(("offset", "width"), [(0, 12), (4, 16)])
def test_a_batch_invariant_kernel_never_sees_an_unaligned_output(launched, offset, width):
    buffer = torch.zeros(3, width, dtype=torch.bfloat16)
    out = buffer[:, offset : offset + 8]
    assert mm_fp8(tokens(3), W[0], out=out, backend="auto", batch_invariant=True) is out
    assert launched[0].out.is_contiguous()
    assert out.equal(mm_fp8(tokens(3), W[0], backend="auto"))
