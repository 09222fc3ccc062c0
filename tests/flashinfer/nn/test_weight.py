"""A quantized weight stands for the same numbers however it is cut, joined or saved."""

import pytest
import torch

from flashinfer_gemm.nn import (
    QuantizedWeight,
    concatenate,
    quantize,
    read_weight,
    stack,
    write_weight,
)

E4M3 = torch.float8_e4m3fn
# The relative error of normally distributed values in each format.
ERRORS = {"nvfp4": 0.095, "mxfp4": 0.117, "mxfp8": 0.027, "fp8": 0.026, "block_fp8": 0.026}
each_format = pytest.mark.parametrize("format", ERRORS)


def floats(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * (seed + 1) / 50


def test_nvfp4_is_value_times_block_scale_times_global_scale():
    values = torch.tensor([[0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE] * 2], dtype=torch.uint8)
    scales = torch.tensor([[2.0, 0.375]]).to(E4M3)
    codes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
    expected = torch.cat([codes * 2, codes * 0.375])[None] / 4
    for factor in ({"multiplier": 0.25}, {"divisor": torch.tensor([4.0])}):
        weight = QuantizedWeight.from_nvfp4(values, scales, **factor)
        assert torch.equal(weight.dequantize(), expected)


def test_mxfp4_takes_the_blocks_of_gpt_oss():
    values = torch.full((2, 3, 2, 16), 0x72, dtype=torch.uint8)
    weight = QuantizedWeight.from_mxfp4(values, torch.tensor([126, 129]).byte().expand(2, 3, 2))
    assert weight.shape == (2, 3, 64)
    assert weight.dequantize()[1, 2].tolist() == [0.5, 3] * 16 + [4, 24] * 16


@each_format
@pytest.mark.parametrize("shape", [(200, 320), (3, 130, 160)])
def test_quantizing_loses_what_the_format_must(format, shape):
    w = floats(*shape)
    error = (quantize(w, format).dequantize() - w).norm() / w.norm()
    assert error == pytest.approx(ERRORS[format], rel=0.06)


@each_format
def test_zeros_stay_zeros(format):
    assert not quantize(torch.zeros(4, 64), format).dequantize().any()


@each_format
@pytest.mark.parametrize("rows", [(128, 256, 40), (72, 200, 1)])
def test_joining_and_cutting_are_exact(format, rows):
    parts = [quantize(floats(n, 320, seed=seed), format) for seed, n in enumerate(rows)]
    whole = concatenate(iter(parts))
    expected = torch.cat([part.dequantize() for part in parts])
    assert torch.equal(whole.dequantize(), expected)
    for start, stop in (0, 130), (128, 270), (5, 6), (100, sum(rows)):
        assert torch.equal(whole.rows(start, stop).dequantize(), expected[start:stop])
    for start, stop in (0, 160), (128, 320):
        assert torch.equal(whole.columns(start, stop).dequantize(), expected[:, start:stop])


@each_format
def test_experts_keep_their_own_scales(format):
    parts = [quantize(floats(136, 64, seed=seed), format) for seed in range(3)]
    experts = stack(parts)
    assert torch.equal(experts.dequantize(), torch.stack([part.dequantize() for part in parts]))
    assert torch.equal(experts.expert(2).dequantize(), parts[2].dequantize())
    assert torch.equal(read_weight(write_weight(experts)).dequantize(), experts.dequantize())


def test_a_checkpoint_is_written_back_as_it_was_read():
    nvfp4 = write_weight(quantize(floats(32, 64), "nvfp4"))
    fp8 = floats(200, 320).to(E4M3)
    divisor = next(d for d in floats(99, 1).abs() * 1e5 if 1 / (1 / d) != d)
    checkpoints = [
        {**nvfp4, "input_scale": torch.tensor(0.01)},
        {
            "weight_packed": nvfp4["weight"],
            "weight_scale": nvfp4["weight_scale"],
            "weight_global_scale": divisor,
            "input_global_scale": divisor * 2,
        },
        {"weight": fp8, "weight_scale": floats(200, 1).abs().bfloat16()},
        {"weight": fp8, "weight_scale": torch.tensor(0.3), "input_scale": torch.tensor([0.1])},
        {"weight": fp8, "weight_scale": floats(2, 3).abs().bfloat16()},
        {"weight": fp8, "weight_scale": floats(2, 1, 3, 1).abs()},
        {**write_weight(quantize(floats(32, 64), "mxfp4")), "input_scale": torch.tensor(0.5)},
        {"weight": fp8, "weight_scale_inv": floats(2, 3).abs()},
    ]
    for tensors in checkpoints:
        written = write_weight(read_weight(tensors))
        torch.testing.assert_close(written, tensors, rtol=0, atol=0)
    assert read_weight(checkpoints[1]).token_scale == 1 / (divisor * 2)


def test_what_could_be_misread_is_refused_by_name():
    weight = quantize(floats(128, 64), "nvfp4")
    values, scales, saved = weight.values, weight.block_scales, write_weight(weight)
    static = [weight.with_tokens("nvfp4", multiplier=scale) for scale in (1.0, 2.0)]
    make = QuantizedWeight.from_nvfp4
    cases = {
        "exactly one of multiplier": lambda: make(values, scales),
        "block_scales must be torch.float8": lambda: make(values, scales.byte(), divisor=1),
        r"block_scales must have the shape \[128, 4\]": lambda: make(values, scales.T, divisor=1),
        "divisor must hold finite": lambda: make(values, scales, divisor=0.0),
        "multiplier must have the shape": lambda: make(values, scales, multiplier=torch.ones(3)),
        "weight_scale_2 must hold": lambda: read_weight({**saved, "weight_scale_2": -floats(1)}),
        "weight_scale_2 or weight_global_scale is missing": lambda: read_weight(
            {"weight": values, "weight_scale": scales}
        ),
        "pre_quant_scale has no meaning": lambda: read_weight({**saved, "pre_quant_scale": values}),
        "values holds a NaN": lambda: QuantizedWeight.from_fp8((floats(2, 16) / 0 * 0).to(E4M3), 1),
        "block_scales holds a NaN": lambda: QuantizedWeight.from_mxfp4(
            values, torch.full((128, 2), 255, dtype=torch.uint8)
        ),
        "if they are not swizzled": lambda: QuantizedWeight.from_mxfp4(values, values[:, :2] // 2),
        "would split a block of 16": lambda: weight.columns(8, 64),
        "tokens must be one of '16bit', 'nvfp4'": lambda: weight.with_tokens("fp8_token"),
        "different static token scales": lambda: concatenate(static),
        "cannot concatenate": lambda: concatenate([weight, weight.columns(0, 32)]),
        "NaN or an infinity": lambda: quantize(floats(2, 32) / 0, "fp8"),
        "not to torch.float16": lambda: weight.to(torch.float16),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()
