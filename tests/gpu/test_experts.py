"""The expert layer on a GPU, against float64."""

import contextlib

import pytest
import torch

from flashinfer_gemm.gemm.dispatch import force_tactic
from flashinfer_gemm.moe import GPT_OSS, SILU, kernels
from flashinfer_gemm.nn.products import _warn_of_plain_path
from tests.flashinfer.moe.cases import expected, make_call, make_layer, worst_error

BF16, FP16 = torch.bfloat16, torch.float16

# The error of a token is that of three roundings, or else of quantizing it twice.
SCHEMES = {
    ("nvfp4", "16bit"): 0.015,
    ("mxfp4", "16bit"): 0.015,
    ("fp8", "16bit"): 0.015,
    ("block_fp8", "16bit"): 0.015,
    ("mxfp4", "fp8_token"): 0.11,
    ("fp8", "fp8_token"): 0.11,
    ("fp8", "fp8_tensor"): 0.11,
    ("block_fp8", "fp8_group"): 0.11,
    ("mxfp8", "mxfp8"): 0.11,
    ("mxfp4", "mxfp8"): 0.11,
    ("nvfp4", "nvfp4"): 0.35,
    ("mxfp4", "mxfp4"): 0.45,
}
ROUTES = {"default": contextlib.nullcontext, "portable": lambda: force_tactic("portable_32x16")}


@pytest.fixture(params=ROUTES)
def route(request):
    with ROUTES[request.param]():
        yield


def check(layer, call, tolerance=0.015):
    # What the layer's workspace gets from the allocator is then NaN.
    torch.full((1 << 23,), torch.nan, device="cuda"), torch.full((1 << 17,), torch.nan).cuda()
    result = layer(*call)
    assert worst_error(result, expected(layer, *call)) < tolerance
    assert torch.equal(layer(*call), result)


def on_gpu(tokens, top_k, experts, hidden, dtype=BF16, **options):
    return make_call(tokens, top_k, experts, hidden, dtype, device="cuda", **options)


@pytest.mark.parametrize(("dtype", "activation"), [(BF16, SILU), (FP16, GPT_OSS)])
@pytest.mark.parametrize(("format", "tokens"), SCHEMES)
def test_every_scheme_over_random_routings(format, tokens, dtype, activation, route):
    biases = dtype if activation is GPT_OSS else None
    # Block FP8 is fused only if the up rows start a block.
    inner = 384 if format == "block_fp8" and dtype is BF16 else 352
    layer = make_layer(
        format, tokens, 16, 1120, inner, device="cuda", biases=biases, activation=activation
    )
    for seed, count in enumerate((1, 2, 7, 20, 90, 300, 1100)):
        call = on_gpu(count, 4, 16, 1120, dtype, skew=seed % 2, seed=seed)
        check(layer, call, SCHEMES[format, tokens])


@pytest.mark.parametrize("count", [1, 3, 40, 700])
@pytest.mark.parametrize("id_dtype", [torch.int32, torch.int64])
def test_ids_of_no_expert_add_nothing(count, id_dtype, route):
    layer = make_layer("nvfp4", "16bit", 64, 128, 64, device="cuda", biases=BF16, first_expert=32)
    x, ids, weights = on_gpu(count, 10, 128, 128)
    limits = torch.iinfo(id_dtype)
    ids[:, 0], ids[:, 4], ids[:, 9] = -1, limits.min + 40, limits.max
    ids[1::2], weights[:, 0] = -1, torch.nan
    check(layer, (x, ids.to(id_dtype), weights))
    assert not layer(x, torch.full_like(ids, -1), weights).any()


@pytest.mark.parametrize("count", [1, 30, 3000])
def test_one_expert_gets_every_choice(count, route):
    layer = make_layer("mxfp4", "16bit", 32, 256, 96, device="cuda")
    x, ids, weights = on_gpu(count, 2, 32, 256)
    check(layer, (x, ids.fill_(31), weights.half()))


@pytest.mark.parametrize("experts", [1, 512, 1024])
def test_few_and_many_experts(experts, route):
    layer = make_layer("nvfp4", "16bit", experts, 64, 32, device="cuda")
    for count in (1, 100, 5000):
        x, ids, weights = on_gpu(count, min(experts, 8), experts, 64, skew=0.5)
        check(layer, (x, ids, weights.bfloat16()), 0.03)


def test_no_tokens_and_tokens_in_any_layout():
    layer = make_layer("fp8", "16bit", 8, 128, 64, device="cuda", biases=torch.float32)
    call = on_gpu(12, 2, 8, 128)
    assert layer(*(each[:0] for each in call)).shape == (0, 128)
    assert torch.equal(layer(*(each.T.contiguous().T for each in call)), layer(*call))
    assert torch.equal(layer(*(each.view(3, 4, -1) for each in call)).flatten(0, 1), layer(*call))


def test_many_tokens_take_several_passes_of_bounded_memory():
    layer = make_layer("nvfp4", "16bit", 16, 256, 128, device="cuda")
    call = on_gpu(kernels.MOST_CHOICES * 3 // 8 - 1, 8, 16, 256)
    check(layer, call)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = layer(*call)
    workspace = torch.cuda.max_memory_allocated() - before - result.nbytes
    assert workspace <= kernels.MOST_CHOICES * (4 * 128 + 2 * 256 + 8) + (4 << 20)


@pytest.mark.parametrize("count", [1, 16, 600])
@pytest.mark.parametrize(("format", "tokens"), [("nvfp4", "16bit"), ("block_fp8", "fp8_group")])
def test_one_graph_serves_every_routing(format, tokens, count):
    layer = make_layer(format, tokens, 32, 1024, 512, device="cuda")
    call = on_gpu(count, 4, 32, 1024)
    layer(*call)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = layer(*call)
    for seed in range(1, 5):
        new = on_gpu(count, 4, 32, 1024, skew=seed - 1, seed=seed)
        torch._foreach_copy_(call, new)
        graph.replay()
        assert torch.equal(result, layer(*new))


def test_a_compiled_layer_gives_the_same_bits():
    layer = make_layer("mxfp4", "fp8_token", 8, 256, 128, device="cuda", biases=BF16)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for count in (2, 50, 900):
        call = on_gpu(count, 2, 8, 256)
        assert torch.equal(compiled(*call), layer(*call))


def test_weights_without_a_kernel_take_the_plain_path():
    layer = make_layer("mxfp8", "16bit", 4, 64, 32, device="cuda")
    _warn_of_plain_path.cache_clear()
    with pytest.warns(RuntimeWarning, match="no kernel multiplies"):
        check(layer, on_gpu(9, 2, 4, 64))
