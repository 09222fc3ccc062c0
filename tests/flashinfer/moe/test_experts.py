"""The expert layer on the CPU, and what it refuses on any device."""

import pytest
import torch

from flashinfer_gemm.moe import GPT_OSS, QuantizedExperts, expert_layer
from flashinfer_gemm.nn import quantize
from tests.flashinfer.moe.cases import expected, in_float64, make_call, make_layer, worst_error


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "fp8", "block_fp8"])
def test_a_share_of_the_experts_matches_float64(format):
    layer = make_layer(format, "16bit", 4, 64, 32, biases=torch.float32, first_expert=2)
    x, ids, weights = make_call(20, 3, 8, 64, torch.float32)
    ids[3], weights[3] = -1, torch.nan
    assert worst_error(layer(x, ids, weights), expected(layer, x, ids, weights)) < 1e-5


def test_interleaved_rows_are_sorted_into_halves():
    torch.manual_seed(0)
    gate_up, down = (quantize(torch.randn(3, 64, k), "mxfp4") for k in (64, 32))
    bias = torch.randn(3, 64)
    layer = QuantizedExperts(gate_up, down, gate_up_bias=bias, activation=GPT_OSS, interleaved=True)
    call = make_call(9, 2, 3, 64, torch.float32)
    order = [*range(0, 64, 2), *range(1, 64, 2)]
    matrices = gate_up.dequantize()[:, order], down.dequantize()
    wanted = in_float64(*call, *matrices, (bias[:, order], None), GPT_OSS)
    assert worst_error(layer(*call), wanted) < 1e-5


def test_a_state_dict_fills_another_layer():
    layer, other = (make_layer("nvfp4", "16bit", 3, 32, 16, biases=torch.float32) for _ in "ab")
    other.down_proj.weight = quantize(torch.ones(3, 32, 16), "nvfp4")
    other.load_state_dict(layer.state_dict())
    call = make_call(5, 2, 3, 32, torch.bfloat16)
    assert torch.equal(other.to(torch.bfloat16)(*call), layer(*call))


def test_the_module_and_the_function_compile_whole():
    layer = make_layer("mxfp4", "fp8_token", 4, 64, 32, biases=torch.bfloat16, activation=GPT_OSS)
    weights = layer.gate_up_proj.weight, layer.down_proj.weight
    for run in (layer, lambda *call: expert_layer(*call, *weights)):
        compiled = torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager")
        call = make_call(5, 2, 4, 64, torch.bfloat16)
        assert torch.equal(compiled(*call), run(*call))


def test_leading_dimensions_and_no_tokens():
    layer = make_layer("fp8", "16bit", 3, 32, 16)
    call = make_call(6, 2, 3, 32, torch.float16)
    assert torch.equal(layer(*(t.view(2, 3, -1) for t in call)), layer(*call).view(2, 3, 32))
    assert layer(*(t[:0] for t in call)).shape == (0, 32)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x", lambda x: x[:, :16], r"x must have the shape \[..., 32\]"),
        ("x", lambda x: x.double(), "x must be bfloat16 or float16"),
        ("topk_ids", lambda ids: ids.float(), "topk_ids must be int32 or int64"),
        ("topk_ids", lambda ids: ids[1:], "for each token of x"),
        ("topk_ids", lambda ids: ids.to("meta"), "topk_ids is on meta but x is on cpu"),
        ("topk_weights", lambda weights: weights[:, :1], "the shape of topk_ids"),
        ("gate_up", lambda weight: weight.rows(0, 16), r"gate_up must be \[E, 2 I, H\]"),
        ("down", lambda weight: weight.expert(0), r"down must be a QuantizedWeight of \[E, N, K\]"),
        (
            "down_bias",
            lambda _: torch.zeros(32),
            r"down_bias must hold floats of the shape \[3, 32",
        ),
        ("activation", lambda _: "gelu", "activation must be SILU"),
        ("first_expert", lambda _: -1, "first_expert must be"),
    ],
)
def test_refusals_name_the_argument(name, change, message):
    layer = make_layer("fp8", "16bit", 3, 32, 16)
    x, ids, weights = make_call(4, 2, 3, 32, torch.bfloat16)
    arguments = {"x": x, "topk_ids": ids, "topk_weights": weights}
    arguments |= {"gate_up": layer.gate_up_proj.weight, "down": layer.down_proj.weight}
    with pytest.raises(ValueError, match=message):
        expert_layer(**arguments | {name: change(arguments.get(name))})
