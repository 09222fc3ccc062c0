"""MX scales from the whole range of their byte, under every tactic, against float64."""

import numpy as np
import pytest
import torch

import flashinfer_gemm
from tests import reference
from tests.gpu.gemm_cases import E4M3, Case, block_scaled, gpu
from tests.reference import LAYOUT_8X4, LAYOUT_128X4

# Between them, the tactics store these tiles in every way that they have, and cut tails.
SHAPES = [(3, 96, 160), (13, 160, 1024), (40, 288, 2048), (250, 160, 4096), (700, 1056, 256)]


def with_scales(kind, a_scales, w_scales, trtllm=False, seed=0):
    """A case with random values under these linear scale bytes."""
    rng = np.random.default_rng(seed)

    def operand(scales):
        values, _, _ = block_scaled(rng, kind, len(scales), 32 * scales.shape[1])
        decode = reference.decode_e4m3 if kind == "mxfp8" else reference.decode_e2m1
        exact = decode(values).astype(np.float64) * np.exp2(scales - 127.0).repeat(32, axis=1)
        return values, scales.astype(np.uint8), gpu(exact)

    a, a_scales, exact_a = operand(a_scales)
    w, w_scales, exact_w = operand(w_scales)
    arguments = {}
    if trtllm:
        w, w_scales = reference.shuffle_rows(w), reference.shuffle_rows(w_scales)
        arguments = {"backend": "trtllm", "use_8x4_sf_layout": True}
    a_descale = gpu(reference.lay_out(a_scales, LAYOUT_8X4 if trtllm else LAYOUT_128X4, 0xFF))
    b_descale = gpu(reference.lay_out(w_scales, LAYOUT_128X4, 0xFF))
    if kind == "mxfp8":
        function, a, w = flashinfer_gemm.mm_mxfp8, gpu(a).view(E4M3), gpu(w).view(E4M3)
    else:
        function, a, w = flashinfer_gemm.mm_fp4, gpu(a), gpu(w)
        columns = -(-w_scales.shape[1] // 4) * 4
        a_descale, b_descale = a_descale.view(-1, columns), b_descale.view(-1, columns).T
        arguments |= {"use_nvfp4": False, "block_size": 32}
    arguments |= {"a": a, "b": w.T, "a_descale": a_descale, "b_descale": b_descale}
    return Case(function, arguments, exact_a @ exact_w.T)


def check_every_tactic(case, dtype=torch.bfloat16):
    for tactic, out in case.results_of_every_tactic(dtype):
        case.check(out, f"{tactic}, {tuple(out.shape)}")


@pytest.mark.parametrize("kind", ["mxfp8", "mxfp4"])
@pytest.mark.parametrize("byte", [0, 1, 3, 19, 235, 251, 253, 254])
def test_exponents_that_cancel_between_the_operands(kind, byte):
    for m, n, k in SHAPES:
        scales = np.full((m, k // 32), byte), np.full((n, k // 32), 254 - byte)
        check_every_tactic(with_scales(kind, *scales))


@pytest.mark.parametrize("kind", ["mxfp8", "mxfp4"])
@pytest.mark.parametrize(("dtype", "trtllm"), [(torch.bfloat16, False), (torch.float16, True)])
def test_exponents_that_cancel_differently_in_each_block(kind, dtype, trtllm):
    rng = np.random.default_rng(1)
    for m, n, k in SHAPES:
        common = rng.integers(0, 253, k // 32)
        common[:2] = 0, 252
        a_scales = common + rng.integers(0, 3, (m, k // 32))
        w_scales = 252 - common + rng.integers(0, 3, (n, k // 32))
        check_every_tactic(with_scales(kind, a_scales, w_scales, trtllm), dtype)


@pytest.mark.parametrize("kind", ["mxfp8", "mxfp4"])
@pytest.mark.parametrize("side", ["a", "w"])
def test_one_huge_block_leaves_the_other_results_alone(kind, side):
    for m, n, k in SHAPES:
        scales = {"a": np.full((m, k // 32), 127), "w": np.full((n, k // 32), 127)}
        scales["a"][:, -1] = scales["w"][:, -1] = 0
        scales[side][-1, -1] = 254
        check_every_tactic(with_scales(kind, scales["a"], scales["w"]))


@pytest.mark.parametrize("m", [4, 200])
@pytest.mark.parametrize(("x", "w"), [(1e-30, 1e35), (1e35, 1e-30), (3.38e38, 1e-34)])
def test_quantized_extremes(m, x, w):
    inputs = [
        torch.full((rows, 128), v, device="cuda").bfloat16() for rows, v in ((m, x), (128, w))
    ]
    (a, a_scales), (b, b_scales) = map(flashinfer_gemm.mxfp8_quantize, inputs)
    out = flashinfer_gemm.mm_mxfp8(a, b.T, a_scales, b_scales)
    # Each operand is rounded to four bits.
    assert ((out.double() / (128 * x * w) - 1).abs() < 0.14).all()


def test_a_result_that_is_too_large_is_infinite():
    case = with_scales("mxfp8", np.full((20, 1), 254), np.full((64, 1), 254))
    for tactic, out in case.results_of_every_tactic():
        assert torch.equal(out, case.expected.bfloat16()), tactic
