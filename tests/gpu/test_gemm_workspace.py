"""A kernel's scratch memory is its own, in any use of graphs and streams."""

import contextlib
import gc

import pytest
import torch

from flashinfer_gemm.gemm import force_tactic, record_tactics
from tests.gpu.gemm_cases import make

MOST_BYTES_IN_BLOCKS = 256 << 20  # csrc/gemm/binding/workspace.cc


@pytest.fixture
def workspace_of():
    """Forces the tactic with the largest workspace for a case, and gives its size."""
    with contextlib.ExitStack() as forced:

        def force(case):
            with record_tactics() as records:
                case()
            size, name = max((size, name) for name, size in records[0].offered.items())
            if not size:
                pytest.skip("this GPU's kernels need no workspace")
            forced.enter_context(force_tactic(name))
            return size

        yield force


def captured(case, pool=None):
    graph, out = torch.cuda.CUDAGraph(), case.poisoned()
    with torch.cuda.graph(graph, pool=pool):
        for _ in range(2):
            case(out=out)
    return graph, out


@pytest.mark.parametrize("past_the_limit", [False, True])
@pytest.mark.parametrize("call", [("nvfp4", 1024, 1024, 8192), ("fp8", 100, 17000, 3072)])
def test_graphs_of_one_pool_run_side_by_side(workspace_of, call, past_the_limit):
    cases = [make(*call, seed) for seed in range(2)]
    size, pool = workspace_of(cases[0]), torch.cuda.graph_pool_handle()
    earlier = MOST_BYTES_IN_BLOCKS // size if past_the_limit else 0
    graphs = [captured(case, pool) for case in [cases[0]] * earlier + cases]
    streams, expected = [torch.cuda.Stream() for _ in cases], [case() for case in cases]
    for _ in range(30):
        torch.cuda.synchronize()
        for stream, (graph, _) in zip(streams, graphs[-2:], strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        assert all(map(torch.equal, expected, (out for _, out in graphs[-2:])))


def test_graphs_that_are_gone_leave_room_for_others(workspace_of):
    case = make("nvfp4", 1024, 1024, 8192)
    size = workspace_of(case)
    gc.collect()
    # Had the blocks stayed, the last graph would allocate for itself, which cannot be cloned.
    for _ in range(MOST_BYTES_IN_BLOCKS // size + 1):
        captured(case)[0].replay()
    graph, out = torch.cuda.CUDAGraph(keep_graph=True), case.poisoned()
    with torch.cuda.graph(graph):
        case(out=out)
    runtime = pytest.importorskip("cuda.bindings.runtime")
    status, clone = runtime.cudaGraphClone(graph.raw_cuda_graph())
    assert status == runtime.cudaError_t.cudaSuccess
    runtime.cudaGraphDestroy(clone)


def test_cuda_graph_trees_own_all_that_is_in_their_pool():
    torch.compiler.reset()
    case = make("nvfp4", 200, 256, 512)
    compiled = torch.compile(lambda arguments: case.function(**arguments), mode="reduce-overhead")
    for _ in range(4):
        assert torch.equal(compiled(case.arguments), case())


def test_a_workspace_that_does_not_fit_raises_pytorchs_error(workspace_of):
    case = make("nvfp4", 4096, 128, 8192)
    workspace_of(case)
    out = case()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-9)
    try:
        # No cached memory belongs to a new stream.
        with (
            torch.cuda.stream(torch.cuda.Stream()),
            pytest.raises(torch.OutOfMemoryError, match="workspace"),
        ):
            case(out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    case.check(case())
