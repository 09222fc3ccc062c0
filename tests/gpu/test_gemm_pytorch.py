"""The GEMMs behave like PyTorch's own operators."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.gpu.gemm_cases import PATH_VARIANTS, make

pytestmark = pytest.mark.parametrize("variant", PATH_VARIANTS)


def activations(case):
    return case.arguments[case.name_of("a")].view(torch.uint8)


@pytest.mark.parametrize("m", [5, 300])
def test_the_same_bits_on_every_run(variant, m):
    case = make(variant, m, 1024, 4096)
    first = case()
    assert all(torch.equal(case(), first) for _ in range(20))


def test_the_bits_do_not_depend_on_earlier_calls(variant):
    case = make(variant, 301, 512, 2048)
    first = case()
    odd = first.new_empty(first.numel() + 1)[1:].view(first.shape)
    case.check(case(out=odd))
    assert torch.equal(case(), first)


def test_the_current_stream_orders_the_launch(variant):
    case = make(variant, 300)
    case()
    values = activations(case).clone()
    activations(case).zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        activations(case).copy_(values)
        out = case()
    torch.cuda.synchronize()
    case.check(out)


def test_the_host_does_not_wait(variant):
    warm, case = make(variant, 300), make(variant, 299)
    warm()
    torch.cuda._sleep(400_000_000)
    case()
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("m", [5, 300])
def test_a_graph_replays_on_new_values(variant, m):
    case = make(variant, m)
    eager = case()
    values = activations(case).clone()
    activations(case).zero_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = case()
    activations(case).copy_(values)
    graph.replay()
    assert torch.equal(out, eager)


def test_compiles_as_one_graph(variant):
    torch.compiler.reset()
    function = make(variant).function
    compiled = torch.compile(lambda arguments: function(**arguments) * 2, fullgraph=True)
    for m in (5, 24, 200):
        case = make(variant, m)
        assert torch.equal(compiled(case.arguments), case() * 2)


def test_compiled_results_land_in_their_views(variant):
    torch.compiler.reset()
    function = make(variant).function

    def into_views(arguments, like):
        stacked = like.new_zeros(3, *like.shape)
        wide = like.new_zeros(*like.shape[:-1], 3 * like.shape[-1])
        function(**arguments, out=stacked[1])
        function(**arguments, out=wide[..., like.shape[-1] : 2 * like.shape[-1]])
        return stacked, wide

    compiled = torch.compile(into_views, fullgraph=True)
    for m in (40, 129):
        case = make(variant, m)
        inputs = case.arguments, case.poisoned()
        assert all(map(torch.equal, compiled(*inputs), into_views(*inputs))), m


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
def test_a_trace_and_an_export_replay_on_new_values(variant):
    case = make(variant)
    name = case.name_of("a")

    class Model(torch.nn.Module):
        def forward(self, a):
            return case(**{name: a})

    expected, a = case(), case.arguments[name]
    example = (torch.zeros_like(a),)
    assert torch.equal(torch.jit.trace(Model(), example, check_trace=False)(a), expected)
    assert torch.equal(torch.export.export(Model(), example).module()(a), expected)


def test_every_call_tells_autograd_that_it_wrote(variant):
    case = make(variant, 13)
    out = case.poisoned()
    assert [case(out=out)._version for _ in range(3)] == [1, 2, 3]


def test_a_new_thread_needs_no_context(variant):
    case = make(variant, 300)
    expected, out = case(), case.poisoned()
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(case, out=out).result(), expected)


def test_the_launch_follows_the_tensors_device(variant):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    case = make(variant)
    other = case.on("cuda:1")
    with torch.cuda.device(0):
        other.check(other())
        assert torch.cuda.current_device() == 0
        name = case.name_of("b")
        with pytest.raises(ValueError, match=f"{name} is on cuda:0"):
            other(**{name: case.arguments[name]})


def test_a_first_call_in_inference_mode_leaves_later_results_ordinary(variant):
    case = make(variant, 11)
    with torch.inference_mode():
        first = case()
    later = case()
    assert first.is_inference()
    assert not later.is_inference()
    assert later.data_ptr() != first.data_ptr()
    assert torch.equal(later, first)
