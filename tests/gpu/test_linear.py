"""Quantized layers on the kernels, against the same layers in plain PyTorch on the CPU."""

import copy

import pytest
import torch

from flashinfer_gemm import QuantizedLinear, QuantizedWeight, linear, quantize_model
from flashinfer_gemm.gemm import record_tactics
from flashinfer_gemm.nn import concatenate, formats, quantize, stack
from tests.flashinfer.nn.decoder import Decoder, bytes_held
from tests.reference import relative_error

WEIGHT_ONLY = ["nvfp4", "mxfp4", "fp8", "block_fp8"]
SCHEMES = [
    (format, each) for format, traits in formats.TRAITS.items() for each in traits.tokens[1:]
]
ROUNDING = {torch.bfloat16: 2.5e-3, torch.float16: 4e-4}
each_format = pytest.mark.parametrize("format", WEIGHT_ONLY)
each_dtype = pytest.mark.parametrize("dtype", ROUNDING, ids=str)


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def weight_of(format, n, k, *scheme):
    """Two parts, so that there is a scale for each row."""
    parts = (torch.randn(rows, k) * size for rows, size in ((n // 2, 0.02), (n - n // 2, 0.05)))
    return concatenate([quantize(part, format, *scheme) for part in parts])


def sizes_for(format):
    multiple = formats.TRAITS[format].k_multiple
    real = (256, 512), (576, 464), (136, 1424), (2112, 2880), (37, 200), (2, 32)
    return [(n, k) for n, k in real if k % multiple == 0]


def check(x, weight, bias, tolerance, **options):
    actual = linear(x.cuda(), weight.to("cuda"), None if bias is None else bias.cuda(), **options)
    if options:
        x = torch.nn.functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1]
    expected = linear(x.float(), weight, bias)
    assert (actual.shape, actual.dtype) == (expected.shape, x.dtype)
    assert not x.numel() or relative_error(actual.cpu(), expected) < tolerance, (weight, x.shape)


@each_format
@each_dtype
def test_sixteen_bit_tokens(format, dtype):
    for n, k in sizes_for(format):
        for weight in weight_of(format, n, k), quantize(torch.randn(n, k) / 50, format):
            for leading, bias in ((), None), ((2, 0), None), ((3, 5), n), ((300,), n):
                bias = bias and torch.randn(n).to(dtype)
                tolerance = ROUNDING[dtype] * (1 if n > 100 else 2)
                check(torch.randn(*leading, k).to(dtype), weight, bias, tolerance)


@pytest.mark.parametrize(("format", "tokens"), SCHEMES)
@each_dtype
def test_quantized_tokens(format, tokens, dtype):
    for n, k in sizes_for(format)[:-1]:
        weights = [weight_of(format, n, k, tokens, "always")]
        if tokens in formats.STATIC_TOKENS:
            static = 2**-6 if format == "fp8" else 2**-9
            weights += [weights[0].with_tokens(tokens, multiplier=static, quantize_tokens="always")]
        for weight in weights:
            # Some ties round the other way, which costs far less than quantizing itself does.
            tolerance = 0.02 if tokens.endswith("fp4") else 0.008
            for leading in (0,), (3,), (2, 70):
                check(torch.randn(*leading, k).to(dtype), weight, torch.randn(n), tolerance)
            check(torch.randn(9, 2 * k).to(dtype), weight, None, tolerance, silu_and_mul=True)


def test_few_tokens_stay_exact_and_many_take_the_checkpoints_scheme():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this GPU has no FP8 tensor cores")
    weight = quantize(torch.randn(256, 512, device="cuda"), "fp8", "fp8_token")
    never, always = (
        weight.with_tokens("fp8_token", quantize_tokens=q) for q in ("never", "always")
    )
    compiled = torch.compile(linear, backend="aot_eager", fullgraph=True, dynamic=True)
    for m, same, other in (4, never, always), (200, always, never):
        x = torch.randn(m, 512, device="cuda", dtype=torch.bfloat16)
        for result in linear(x, weight), compiled(x, weight):
            assert torch.equal(result, linear(x, same))
            assert not torch.equal(result, linear(x, other))


@pytest.mark.filterwarnings("ignore:no kernel multiplies")
@pytest.mark.parametrize("drop", [11, 12, 24, 25, 127])
@pytest.mark.parametrize("tokens", ["16bit", "fp8_token"])
@each_dtype
def test_mxfp4_scales_far_apart_stay_exact(drop, tokens, dtype):
    values = torch.randint(256, (32, 32), dtype=torch.uint8)
    scales = (
        torch.tensor([137, 137 - drop], dtype=torch.uint8).view(torch.float8_e8m0fnu).expand(32, 2)
    )
    weight = QuantizedWeight.from_mxfp4(values, scales).with_tokens(
        tokens, quantize_tokens="always"
    )
    # Tokens that FP8 holds, and that meet only the block with the small scale.
    x = torch.nn.functional.pad(torch.eye(32) * 448, (32, 0)).to(dtype)
    assert torch.equal(linear(x.cuda(), weight.to("cuda")).cpu(), linear(x, weight))


@pytest.mark.parametrize(("format", "tokens"), [*SCHEMES, *((f, "16bit") for f in WEIGHT_ONLY)])
def test_a_prepared_weight_gives_back_its_checkpoint(format, tokens):
    for n, k in sizes_for(format):
        weight = weight_of(format, n, k, tokens, "always")
        layer = QuantizedLinear.from_weight(weight)
        expected = layer.state_dict()
        torch.testing.assert_close(
            layer.cuda().half().state_dict(), expected, rtol=0, atol=0, check_device=False
        )
        assert torch.equal(layer.weight.rows(1, n).dequantize().cpu(), weight.dequantize()[1:])
        experts = stack([layer.weight, weight_of(format, n, k, tokens, "always").to("cuda")])
        assert torch.equal(experts.dequantize()[0].cpu(), weight.dequantize())
        assert torch.equal(experts.expert(0).dequantize().cpu(), weight.dequantize())
        torch.testing.assert_close(layer.cpu().state_dict(), expected, rtol=0, atol=0)


@each_format
def test_tokens_may_be_any_view(format):
    weight = weight_of(format, 64, 128).to("cuda")
    whole = torch.randn(128, 128, 3, device="cuda", dtype=torch.bfloat16)
    for x in whole[..., 0], whole[..., 0].T, whole.view(-1)[1:129], whole[0, :, 0].expand(2, 5, -1):
        assert torch.equal(linear(x, weight), linear(x.contiguous().clone(), weight))


def test_compiled_code_may_read_the_weight_of_a_layer():
    layer = QuantizedLinear.from_weight(weight_of("nvfp4", 64, 128)).cuda()
    x = torch.randn(4, 128, device="cuda", dtype=torch.bfloat16)
    compiled = torch.compile(lambda x: linear(x, layer.weight), backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x), layer(x))


def test_float32_tokens():
    weight, x = weight_of("nvfp4", 64, 128), torch.randn(4, 128)
    with pytest.warns(RuntimeWarning, match="no kernel multiplies torch.float32"):
        check(x, weight, None, 1e-5)
    with torch.autocast("cuda", torch.float16):
        assert linear(x.cuda(), weight.to("cuda")).dtype == torch.float16


@each_format
def test_a_fused_model_holds_one_copy_and_follows_a_load_in_a_graph(format, tmp_path):
    files = pytest.importorskip("safetensors.torch")
    ids = torch.arange(14, device="cuda").view(2, 7)
    source = quantize_model(Decoder(256, seed=1).bfloat16(), format, device="cuda")
    expected = copy.deepcopy(source).cpu().float()(ids.cpu())
    with record_tactics() as records:
        assert relative_error(source(ids).cpu(), expected) < 0.01
    assert len(records) == 8
    saved = [each for name, each in source.state_dict().items() if "_proj.weight" in name]
    assert bytes_held(source) < 1.1 * sum(each.nbytes for each in saved)
    files.save_file(source.state_dict(), tmp_path / "model")

    model = quantize_model(Decoder(256), format).to("cuda", torch.bfloat16)
    model(ids)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = model(ids)
    model.load_state_dict(files.load_file(tmp_path / "model"))
    graph.replay()
    assert torch.equal(result, source(ids))


@pytest.mark.parametrize("scheme", [("nvfp4",), ("fp8", "fp8_token")], ids=str)
def test_inductor_with_its_own_graphs(scheme):
    model = quantize_model(Decoder(256).bfloat16(), *scheme, device="cuda")
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        ids = torch.randint(50, (2, 40), device="cuda")
        assert relative_error(compiled(ids), model(ids)) < 0.02
