"""The quantizers' results, bit for bit against the NumPy reference."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import flashinfer_gemm
from flashinfer_gemm import SfLayout
from tests import reference

HALVES = [torch.float16, torch.bfloat16]
WIDE = [*HALVES, torch.float32]
FORMATS = ["nvfp4", "mxfp4", "mxfp8"]
PER_TOKEN = 1 / (448 * 6)

pytestmark = pytest.mark.usefixtures("poisoned_outputs")


def random_matrix(rows, cols, dtype=torch.bfloat16, seed=0):
    """Normal values whose magnitude changes from block to block."""
    generator = torch.Generator().manual_seed(seed)
    spread = torch.exp2(torch.randint(-12, 5, (rows, cols // 16, 1), generator=generator).float())
    x = torch.randn(rows, cols // 16, 16, generator=generator) * spread
    return x.reshape(rows, cols).to(dtype).cuda()


def quantize(name, x, layout=SfLayout.layout_128x4, global_scale=40.3):
    if name == "nvfp4":
        return flashinfer_gemm.nvfp4_quantize(x, torch.tensor([global_scale]).cuda(), layout)
    if name == "mxfp4":
        return flashinfer_gemm.mxfp4_quantize(x, sfLayout=layout)
    return flashinfer_gemm.mxfp8_quantize(x, sf_swizzle_layout=layout)


def expect(name, x, global_scale=40.3):
    x = reference.as_float32(x).reshape(-1, x.shape[-1])
    if name == "nvfp4":
        return reference.quantize_nvfp4(x, global_scale)
    return reference.quantize_mx(x, reference.E2M1 if name == "mxfp4" else reference.E4M3)


def assert_same(actual, expected, layout=SfLayout.layout_128x4):
    values, scales = (reference.as_bytes(tensor) for tensor in actual[:2])
    np.testing.assert_array_equal(scales.ravel(), reference.lay_out(expected[1], layout))
    np.testing.assert_array_equal(values.reshape(expected[0].shape), expected[0])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("layout", SfLayout)
@settings(max_examples=15)
@given(
    rows=st.sampled_from([1, 7, 8, 9, 32, 33, 127, 128, 129]) | st.integers(1, 300),
    blocks=st.integers(1, 40),
    dtype=st.sampled_from(WIDE),
    seed=st.integers(0, 1000),
)
def test_random_shapes(name, layout, rows, blocks, dtype, seed):
    x = random_matrix(rows, blocks * (16 if name == "nvfp4" else 32), dtype, seed)
    assert_same(quantize(name, x, layout), expect(name, x), layout)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("global_scale", [1.0, 0.37])
def test_every_finite_value(name, dtype, global_scale):
    """Each value as a block's maximum, then among its neighbours, then beside a fixed maximum."""
    every = torch.arange(1 << 16, dtype=torch.int32).to(torch.int16).view(dtype)
    every = torch.where(every.isfinite(), every, 0)
    maxima = (every[:, None].float() * torch.linspace(-0.9, 1, 32)).to(dtype)
    beside = every.reshape(-1, 8).repeat(1, 4)
    beside[:, ::16] = 448 if name == "mxfp8" else 6
    x = torch.cat([maxima, every.reshape(-1, 32), beside]).reshape(-1, 1024).cuda()
    assert_same(quantize(name, x, global_scale=global_scale), expect(name, x, global_scale))


@pytest.mark.parametrize("name", FORMATS)
def test_float32_is_rounded_once_over_its_whole_range(name):
    """Each tie of the element formats, and the float32 numbers on both sides of it."""
    ties = torch.arange(1, 225) / 32 * (64 if name == "mxfp8" else 1)
    near = torch.stack([ties.nextafter(ties * 0), ties, ties.nextafter(ties * 2), -ties], 1)
    near = near.clamp(max=448 if name == "mxfp8" else 6).repeat(1, 8)
    near[:, ::16] = 448 if name == "mxfp8" else 6
    magnitudes = torch.exp2(torch.arange(-149.0, 128))[:, None] * torch.linspace(-1.9, 1.7, 32)
    x = torch.cat([near, magnitudes]).cuda()
    assert_same(quantize(name, x, global_scale=1.0), expect(name, x, 1.0))


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4"])
def test_e4m3_input(name):
    x = random_matrix(37, 96, torch.float8_e4m3fn)
    assert_same(quantize(name, x), expect(name, x))


@pytest.mark.parametrize("layout", SfLayout)
@pytest.mark.parametrize("block", [16, 32])
def test_fp4_quantize_flags_and_shapes(layout, block):
    x = random_matrix(15, 96).reshape(3, 5, 96)
    swizzled, small = layout != SfLayout.layout_linear, layout == SfLayout.layout_8x4
    result = flashinfer_gemm.fp4_quantize(
        x, torch.tensor(40.3).cuda(), block, block == 32, swizzled, small
    )
    assert result[0].shape == (3, 5, 48)
    assert result[1].shape == ((128, 16, 15)[layout], 128 // block if swizzled else 96 // block)
    assert result[0].dtype == result[1].dtype == torch.uint8
    assert_same(result, expect("nvfp4" if block == 16 else "mxfp4", x), layout)


def test_global_scales_of_every_magnitude():
    """A row for each scale, with values that take its blocks through all of E4M3."""
    generator = torch.Generator().manual_seed(0)
    g = torch.exp2(torch.rand(20000, 1, generator=generator) * 230 - 115)
    blocks = torch.exp2(torch.linspace(-9, 11, 16)).repeat_interleave(16)
    x = (torch.randn(len(g), 256, generator=generator) * blocks / g).clamp(-1e38, 1e38).cuda()
    assert_same(flashinfer_gemm.fp4_quantize(x, g.cuda()), expect("nvfp4", x, g.numpy()))


def test_global_scale_per_row_inverted_or_a_number():
    x = random_matrix(70, 64)
    g = torch.linspace(0.5, 90, len(x))
    assert_same(flashinfer_gemm.fp4_quantize(x, g.cuda()), expect("nvfp4", x, g.numpy()))
    inverted = flashinfer_gemm.fp4_quantize(x, g.cuda(), is_global_scale_inversed=True)
    assert_same(inverted, expect("nvfp4", x, 1 / g.numpy()))
    assert_same(flashinfer_gemm.fp4_quantize(x, 40.3), expect("nvfp4", x))


@pytest.mark.parametrize(
    ("prefix", "value"), [("FLASHINFER", "1"), ("FLASHINFER", " True"), ("TRTLLM", "1")]
)
def test_transformer_engine_rounding(monkeypatch, prefix, value):
    x = random_matrix(200, 512)
    x[0] = 0
    expected = reference.quantize_nvfp4(reference.as_float32(x), 0.7, transformer_engine=True)
    assert (expected[0] != expect("nvfp4", x, 0.7)[0]).any()
    monkeypatch.setenv(f"{prefix}_DISABLE_FP4_QUANT_FAST_MATH", value)
    assert_same(flashinfer_gemm.fp4_quantize(x, 0.7), expected)

    *result, tokens = flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, per_token_activation=True)
    with np.errstate(divide="ignore"):
        g = 1 / np.float32(PER_TOKEN) / np.abs(reference.as_float32(x)).max(1)
    assert_same(result, reference.quantize_nvfp4(reference.as_float32(x), g, True))
    np.testing.assert_array_equal(tokens.cpu(), 1 / g)


def test_variables_that_cannot_be_followed_are_refused(monkeypatch):
    x = random_matrix(4, 32)
    expected = expect("nvfp4", x)
    assert_same(quantize("nvfp4", x), expected)
    monkeypatch.setenv("FLASHINFER_NVFP4_4OVER6", "1")
    with pytest.raises(ValueError, match=r"^FLASHINFER_NVFP4_4OVER6 .* not implemented"):
        quantize("nvfp4", x)
    assert_same(flashinfer_gemm.nvfp4_quantize(x, 40.3, nvfp4_4over6=None), expected)
    assert_same(quantize("mxfp4", x), expect("mxfp4", x))
    monkeypatch.setenv("FLASHINFER_NVFP4_4OVER6", "maybe")
    with pytest.raises(ValueError, match="must be 0 or 1, not 'maybe'"):
        quantize("nvfp4", x)


def test_shuffle():
    x = random_matrix(256, 80)
    result = flashinfer_gemm.nvfp4_quantize(x, 40.3, do_shuffle=True)
    assert_same(result, [reference.shuffle_rows(each) for each in expect("nvfp4", x)])
    values, scales = quantize("nvfp4", x, SfLayout.layout_linear)
    assert torch.equal(result[0], flashinfer_gemm.shuffle_matrix_a(values, 128))
    assert torch.equal(result[1].flatten(), flashinfer_gemm.shuffle_matrix_sf_a(scales, 128))


@pytest.mark.parametrize("layout", SfLayout)
@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("shape", [(2, 16), (9, 1040), (128, 80), (130, 4096), (3, 70000)])
def test_per_token(layout, dtype, shape):
    x = random_matrix(*shape, dtype)
    x[0, -1] = 300
    x[1] = 0
    inverse_range = torch.tensor([PER_TOKEN]).cuda()
    result = flashinfer_gemm.nvfp4_quantize(x, inverse_range, layout, per_token_activation=True)
    expected = reference.quantize_nvfp4_per_token(reference.as_float32(x), PER_TOKEN)
    assert_same(result, expected, layout)
    np.testing.assert_array_equal(result[2].cpu(), expected[2])


@pytest.mark.parametrize("engine", ["0", "1"])
def test_per_token_rows_of_any_magnitude_come_back(monkeypatch, engine):
    monkeypatch.setenv("FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH", engine)
    magnitudes = torch.tensor([[1e-37], [1e-20], [1.0], [5e37]])
    x = (torch.linspace(-3, 3, 64) * magnitudes).cuda()
    result = flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, per_token_activation=True)
    for restored, row in zip(
        flashinfer_gemm.e2m1_and_ufp8sf_scale_to_float(*result), x, strict=True
    ):
        assert reference.relative_error(restored, row) < 0.15


@pytest.mark.parametrize("layout", SfLayout)
def test_mxfp8_alignment_pads_with_zeros(layout):
    x = random_matrix(33, 160)
    result = flashinfer_gemm.mxfp8_quantize(x, alignment=128, sf_swizzle_layout=layout)
    assert (result[0].shape, result[0].dtype, result[1].ndim) == ((33, 256), torch.float8_e4m3fn, 1)
    assert_same(result, expect("mxfp8", torch.nn.functional.pad(x, (0, 96))), layout)


def test_round_trips_keep_the_overall_scale():
    x = torch.randn(64, 1024, generator=torch.Generator().manual_seed(0)).bfloat16().cuda() * 37
    g = 448 * 6 / x.float().abs().max()
    dequantize = flashinfer_gemm.e2m1_and_ufp8sf_scale_to_float
    for restored, bound in [
        (dequantize(*flashinfer_gemm.fp4_quantize(x, g), 1 / g), 0.10),
        (
            dequantize(*flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, per_token_activation=True)),
            0.10,
        ),
        (flashinfer_gemm.mxfp4_dequantize(*flashinfer_gemm.mxfp4_quantize(x)), 0.12),
    ]:
        assert restored.is_cpu
        assert reference.relative_error(restored, x) < bound


@pytest.mark.parametrize("name", FORMATS)
def test_zeros_give_zeros_even_under_an_infinite_global_scale(name):
    for result in quantize(name, torch.zeros(5, 64).half().cuda(), global_scale=float("inf")):
        assert not reference.as_bytes(result).any()


@pytest.mark.parametrize("name", FORMATS)
def test_a_scale_that_rounds_to_zero_gives_signed_zeros(name):
    x = torch.tensor([1e-38, -1e-38]).bfloat16().repeat(3, 32).cuda()
    values, scales = (reference.as_bytes(each) for each in quantize(name, x))
    assert not scales.any()
    assert (values.reshape(-1, 2) == ([0, 0x80] if name == "mxfp8" else [0x80, 0x80])).all()


@pytest.mark.parametrize("name", [*FORMATS, "per_token"])
@pytest.mark.parametrize("value", ["nan", "-inf"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_non_finite_value_stays_in_its_block(name, value, dtype):
    def run(x):
        if name == "per_token":
            result = flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, 2, per_token_activation=True)
        else:
            result = quantize(name, x, SfLayout.layout_linear)
        scales = reference.as_bytes(result[1]).reshape(-1)
        return reference.as_bytes(result[0]).reshape(len(scales), -1), scales

    x = random_matrix(4, 128, dtype)
    x[0, -1] = 100
    clean = run(x)
    x[0, 19] = float(value)
    spoiled = run(x)
    mx = name.startswith("mx")
    block = 0 if mx else 1
    assert spoiled[1][block] == (0xFF if mx else 0x7F) - (value != "nan")
    for before, after in zip(clean, spoiled, strict=True):
        np.testing.assert_array_equal(np.delete(before, block, 0), np.delete(after, block, 0))


def test_a_token_that_is_all_infinity_does_not_come_back_as_zeros():
    x = torch.full((1, 32), torch.inf, dtype=torch.float16, device="cuda")
    result = flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, per_token_activation=True)
    assert flashinfer_gemm.e2m1_and_ufp8sf_scale_to_float(*result).isnan().all()


@pytest.mark.parametrize("name", FORMATS)
def test_no_rows(name):
    values, scales = quantize(name, torch.empty(0, 64, dtype=torch.float16, device="cuda"))
    assert values.shape == (0, 64 if name == "mxfp8" else 32)
    assert scales.numel() == 0


@pytest.mark.parametrize("name", FORMATS)
def test_sliced_and_broadcast_rows(name):
    x = random_matrix(41, 256)
    for view in (x[1::2, 8:104], x[3, :64].expand(5, 64)):
        assert_same(quantize(name, view), expect(name, view))


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4"])
def test_column_major_input_is_quantized_as_its_transpose(name):
    x = random_matrix(40, 96)
    values, scales = quantize(name, x.T)
    assert values.shape == (48, 40)
    assert_same((values.T, scales.T), expect(name, x))


@pytest.mark.parametrize("name", [*FORMATS, "per_token"])
def test_more_than_2_to_the_32_elements(name):
    if torch.cuda.mem_get_info()[0] < 16 << 30:
        pytest.skip("needs 16 GiB of free GPU memory")
    tile = random_matrix(128, 8192)
    x = tile.repeat(4097, 1)
    if name == "per_token":
        result = flashinfer_gemm.nvfp4_quantize(x, PER_TOKEN, per_token_activation=True)
        expected = reference.quantize_nvfp4_per_token(reference.as_float32(tile), PER_TOKEN)
    else:
        result, expected = quantize(name, x), expect(name, tile)
    del x
    copies = [each.view(torch.int64).view(4097, -1) for each in result[:2]]
    assert all((each == each[0]).all() for each in copies)
    assert_same([each[-1] for each in copies], expected)
    del result, copies
    torch.cuda.empty_cache()
