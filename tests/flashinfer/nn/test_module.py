"""A quantized layer has the habits of any module."""

import copy
import io

import pytest
import torch

from flashinfer_gemm.nn import QuantizedLinear, layouts, linear, quantize

each_format = pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8", "fp8", "block_fp8"])


def layer_of(format, **options):
    torch.manual_seed(0)
    weight = quantize(torch.randn(40, 160) * 1e-4, format, **options)
    return QuantizedLinear.from_weight(weight, torch.randn(40) * 1e-3)


@each_format
@pytest.mark.parametrize("leading", [(), (3,), (2, 0), (2, 1, 3)])
def test_any_leading_dimensions(format, leading):
    layer, x = layer_of(format), torch.randn(*leading, 160)
    expected = torch.nn.functional.linear(x, layer.weight.dequantize(), layer.bias)
    torch.testing.assert_close(layer(x), expected, rtol=1e-4, atol=1e-8)


@each_format
def test_casts_reach_only_the_bias(format):
    layer = layer_of(format)
    before = layer.weight.dequantize()
    for cast in layer.half, layer.bfloat16, lambda: layer.type(torch.float16), layer.float:
        assert torch.equal(cast().weight.dequantize(), before)
    assert layer.to("cpu", torch.float16).bias.dtype == torch.float16


@each_format
def test_copies_and_loads_give_the_same_results(format):
    layer, x = layer_of(format), torch.randn(3, 160)
    file = io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    with torch.device("meta"):
        assigned, emptied = (QuantizedLinear(160, 40, format=format) for _ in range(2))
    assigned.load_state_dict(layer.state_dict(), assign=True)
    emptied.to_empty(device="cpu").load_state_dict(layer.state_dict())
    for other in copy.deepcopy(layer), torch.load(file, weights_only=False), assigned, emptied:
        assert torch.equal(other(x), layer(x))


def test_linear_compiles_with_every_size_dynamic():
    layer = layer_of("fp8", tokens="fp8_token", quantize_tokens="always")
    compiled = torch.compile(linear, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape, gated in ((3, 160), False), ((2, 5, 320), True):
        arguments = torch.randn(shape), layer.weight, layer.bias
        expected = linear(*arguments, silu_and_mul=gated)
        assert torch.equal(compiled(*arguments, silu_and_mul=gated), expected)


def test_a_load_that_does_not_fit_changes_nothing():
    layer = layer_of("nvfp4")
    before, state = layer.weight.dequantize(), layer.state_dict()
    cases = {
        "the state dict has mxfp4": layer_of("mxfp4").state_dict(),
        "weight_scale is missing": {k: v for k, v in state.items() if k != "weight_scale"},
        'Missing key.*"weight_scale_2"': {"bias": state["bias"]},
    }
    for message, given in cases.items():
        with pytest.raises(RuntimeError, match=message):
            layer.load_state_dict(given)
        assert torch.equal(layer.weight.dequantize(), before)


@pytest.mark.parametrize(
    ("format", "tokens", "error"),
    [
        ("fp8", "fp8_tensor", 0.026),
        ("fp8", "fp8_token", 0.026),
        ("block_fp8", "fp8_group", 0.026),
        ("mxfp4", "mxfp8", 0.026),
        ("mxfp4", "mxfp4", 0.117),
        ("nvfp4", "nvfp4", 0.095),
    ],
)
def test_the_cpu_quantizes_tokens_only_on_request(format, tokens, error):
    exact, x = layer_of(format), torch.randn(64, 160)
    assert torch.equal(layer_of(format, tokens=tokens)(x), exact(x))
    rounded = layer_of(format, tokens=tokens, quantize_tokens="always")(x)
    measured = (rounded - exact(x)).norm() / (exact(x) - exact.bias).norm()
    assert measured == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize(
    ("format", "tokens", "of_a_matrix", "of_experts"),
    [
        ("fp8", "fp8_token", [89, 90, 100, 110, 120], [89, 90, 120]),
        ("block_fp8", "fp8_group", [89, 90, 100, 110, 120], [89, 90, 120]),
        ("mxfp4", "fp8_token", [89, 90, 120], [89, 90, 120]),
        ("nvfp4", "nvfp4", [100, 110, 120], []),
        ("mxfp4", "mxfp8", [], []),
    ],
)
def test_accuracy_is_given_up_only_for_a_faster_kernel(format, tokens, of_a_matrix, of_experts):
    for shape, expected in ((16, 32), of_a_matrix), ((2, 16, 32), of_experts):
        weight = quantize(torch.ones(shape), format, tokens)
        gpus = 80, 86, 89, 90, 100, 110, 120
        assert [cc for cc in gpus if layouts.gains_speed(weight, divmod(cc, 10))] == expected
