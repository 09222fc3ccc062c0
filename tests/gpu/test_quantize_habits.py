"""The quantizers behave as PyTorch's own operators do, and refuse bad tensors by name."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import flashinfer_gemm

QUANTIZERS = {
    "nvfp4": lambda x, g: flashinfer_gemm.fp4_quantize(x, g),
    "shuffled": lambda x, g: flashinfer_gemm.nvfp4_quantize(x, g, do_shuffle=True),
    "per_token": lambda x, g: flashinfer_gemm.nvfp4_quantize(
        x, 1 / 2688, per_token_activation=True
    ),
    "mxfp4": lambda x, g: flashinfer_gemm.mxfp4_quantize(
        x, sfLayout=flashinfer_gemm.SfLayout.layout_8x4
    ),
    "mxfp8": lambda x, g: flashinfer_gemm.mxfp8_quantize(x),
    "fused_nvfp4": lambda x, g: flashinfer_gemm.silu_and_mul_nvfp4_quantize(x, g),
    "fp8_static": lambda x, g: flashinfer_gemm.fp8_quantize_per_tensor(x, 1 / g)[:1],
    "fp8_tensor": lambda x, g: flashinfer_gemm.fp8_quantize_per_tensor(x),
    "fp8_token": lambda x, g: flashinfer_gemm.fp8_quantize_per_token(x, silu_and_mul=True),
    "fp8_group": lambda x, g: flashinfer_gemm.per_token_group_quant_8bit(x, 64),
    "batched": lambda x, g: flashinfer_gemm.nvfp4_batched_quantize(as_batch(x), g),
}
each_quantizer = pytest.mark.parametrize("quantize", QUANTIZERS.values(), ids=QUANTIZERS)


def inputs(rows=128, seed=0, device="cuda"):
    x = torch.randn(rows, 256, generator=torch.Generator().manual_seed(seed)).bfloat16()
    return x.to(device), torch.tensor([300.0], device=device)


def as_batch(x):
    return x.contiguous().unflatten(0, (2, -1))


def assert_identical(actual, expected):
    for left, right in zip(actual, expected, strict=True):
        assert (left.dtype, left.shape) == (right.dtype, right.shape)
        assert torch.equal(
            *(
                each.cpu().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
                for each in (left, right)
            )
        )


@each_quantizer
def test_runs_on_the_current_stream(quantize):
    source, g = inputs()
    expected = quantize(source, g)
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # On any other stream the quantizer would read zeros.
        actual = quantize(x.copy_(source), g)
    torch.cuda.synchronize()
    assert_identical(actual, expected)


@each_quantizer
def test_runs_in_a_thread_that_has_no_cuda_context_yet(quantize):
    x, g = inputs()
    expected = quantize(x, g)
    quantize(x, g)  # Leaves memory in PyTorch's cache, or allocating would give the thread one.
    with ThreadPoolExecutor(1) as pool:
        assert_identical(pool.submit(quantize, x, g).result(), expected)


@each_quantizer
def test_graph_capture(quantize):
    """Capture also fails on any synchronisation."""
    x, g = inputs()
    quantize(x, g)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = quantize(x, g)
    x.copy_(inputs(seed=1)[0])
    g.fill_(17.0)
    graph.replay()
    assert_identical(captured, quantize(x, g))


def test_compiles_as_one_graph_with_dynamic_rows():
    def everything(x, g):
        return [result for quantize in QUANTIZERS.values() for result in quantize(x * 2, g)]

    compiled = torch.compile(everything, fullgraph=True, dynamic=True)
    for rows in (128, 384):
        assert_identical(compiled(*inputs(rows)), everything(*inputs(rows)))


def test_results_with_strides_of_their_own_compile():
    def strided(x, g):
        mask = torch.full((2,), x.shape[0] // 2, dtype=torch.int32, device=x.device)
        values, scales = flashinfer_gemm.scaled_fp4_grouped_quantize(as_batch(x), mask, g)
        groups = flashinfer_gemm.fp8_quantize_per_group(x[3:], 64, column_major_scales=True)
        return values, scales, *groups

    compiled = torch.compile(strided, fullgraph=True, dynamic=True)
    for rows in (512, 768):
        actual, expected = compiled(*inputs(rows)), strided(*inputs(rows))
        assert [each.stride() for each in actual] == [each.stride() for each in expected]
        assert_identical(actual, expected)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", ["jit", "export", "strict export"])
def test_a_traced_program_quantizes_new_inputs(tracer):
    class Model(torch.nn.Module):
        def forward(self, x, g):
            results = [each for quantize in QUANTIZERS.values() for each in quantize(x[:, 64:], g)]
            scales = flashinfer_gemm.fp4_quantize(x, g, is_sf_swizzled_layout=False)[1]
            return *results, flashinfer_gemm.block_scale_interleave(scales)

    Model()(*inputs())  # Repeated eager calls take a shortcut that no tracer may take.
    if tracer == "jit":
        traced = torch.jit.trace(Model(), inputs(), check_trace=False)
    else:
        traced = torch.export.export(Model(), inputs(), strict="strict" in tracer).module()
    x, g = inputs(seed=1)
    assert_identical(traced(x, g / 7), Model()(x, g / 7))


@each_quantizer
def test_takes_a_parameter(quantize):
    x, g = inputs()
    assert_identical(quantize(torch.nn.Parameter(x), g), quantize(x, g))


def test_a_chain_of_quantizers_is_the_same_with_pdl():
    """The second reads what the first has just written, into memory that held the last round's."""
    sources = [inputs(2048, seed)[0] for seed in range(3)]

    def rounds(pdl):
        graph = torch.cuda.CUDAGraph()  # Only a graph launches them closely enough to overlap.
        results = []
        with torch.cuda.graph(graph):
            for x in sources * 10:
                values = flashinfer_gemm.mxfp8_quantize(x, enable_pdl=pdl)[0]
                results += flashinfer_gemm.fp4_quantize(values, 1.0, enable_pdl=pdl)
                del values
                results += flashinfer_gemm.fp8_quantize_per_tensor(x * len(results), enable_pdl=pdl)
        graph.replay()
        return [result.clone() for result in results]

    assert_identical(rounds(True), rounds(False))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@each_quantizer
def test_follows_the_tensor_to_another_gpu(quantize):
    with torch.cuda.device(0):
        quantize(*inputs(device="cuda:0"))
        actual = quantize(*inputs(device="cuda:1"))
        assert torch.cuda.current_device() == 0
        assert actual[0].device == torch.device("cuda:1")
        assert_identical(actual, quantize(*inputs(device="cuda:0")))
        assert_identical(quantize(inputs(device="cuda:1")[0], inputs(device="cuda:0")[1]), actual)


@each_quantizer
def test_repeated_calls_give_ordinary_tensors_of_their_own(quantize):
    x, g = inputs(rows=640)
    first = quantize(x, g)
    with torch.inference_mode():
        second = quantize(x, g)
    third = quantize(x, g)
    assert_identical(second, first)
    assert_identical(third, first)
    assert all(each.is_inference() for each in second)
    assert all(each.is_contiguous() and not each.is_inference() for each in third)
    assert len({each.data_ptr() for each in first + second + third}) == 3 * len(first)


def test_a_call_like_an_earlier_one_is_still_transposed_converted_or_refused():
    x, g = inputs(rows=256)
    values, scales = flashinfer_gemm.fp4_quantize(x, g)
    assert_identical([each.T for each in flashinfer_gemm.fp4_quantize(x.T, g)], (values, scales))
    for number in (300, 300.0, np.float32(300)):
        assert_identical(flashinfer_gemm.fp4_quantize(x, number), (values, scales))
    for other, message in (
        (x.double(), "not float64"),
        (x.cpu(), "a CUDA tensor"),
        (x.repeat(1, 2)[:, ::2], "contiguous"),
    ):
        with pytest.raises(ValueError, match=f"^input must be .*{message}"):
            flashinfer_gemm.fp4_quantize(other, g)


def test_cpu_tensors_are_moved_where_upstream_moves_them():
    x, g = inputs()
    for quantize in (QUANTIZERS["shuffled"], QUANTIZERS["mxfp4"]):
        expected = quantize(x, g)
        for operands in ((x.cpu(), g.cpu()), (x.cpu(), g), (x, g.cpu())):
            assert_identical(quantize(*operands), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, g: flashinfer_gemm.fp4_quantize(x.double(), g), "^input must be .*not float64"),
        (lambda x, g: flashinfer_gemm.nvfp4_quantize(x.double(), g), "^a must be .*not float64"),
        (lambda x, g: flashinfer_gemm.mxfp8_quantize(x.to(torch.float8_e4m3fn)), "^input must be"),
        (lambda x, g: flashinfer_gemm.fp4_quantize(x[0], g), "^input must have at least 2 dim"),
        (lambda x, g: flashinfer_gemm.fp4_quantize(x[:, :24], g), "^input .* multiple of 16"),
        (lambda x, g: flashinfer_gemm.mxfp4_quantize(x[:, :48]), "^a .* multiple of 32"),
        (
            lambda x, g: flashinfer_gemm.fp4_quantize(x[:, 1:33], g),
            "^input must start at a multiple",
        ),
        (lambda x, g: flashinfer_gemm.fp4_quantize(x[:, ::2], g), "^input must be contiguous"),
        (lambda x, g: flashinfer_gemm.mxfp8_quantize(x.T), "^input must be contiguous"),
        (
            lambda x, g: flashinfer_gemm.mxfp8_quantize(x.as_strided((2, 32), (36, 1))),
            "16 bytes apart",
        ),
        (
            lambda x, g: flashinfer_gemm.fp4_quantize(x[:, :128], g.repeat(1, 128)),
            "^global_scale has the shape of one scale for each column",
        ),
        (
            lambda x, g: flashinfer_gemm.nvfp4_quantize(x, g.repeat(3)),
            "^a_global_sf must have 1 elem",
        ),
        (
            lambda x, g: flashinfer_gemm.nvfp4_quantize(x[:96], g, do_shuffle=True),
            "^do_shuffle needs",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(*inputs())
