"""FlashInfer's batched, masked and fused quantizers give the bits of the plain ones."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import silu

import flashinfer_gemm as fg
from tests import reference
from tests.gpu.test_quantize import HALVES, random_matrix
from tests.gpu.test_quantize_fp8 import every_value
from tests.gpu.test_quantize_habits import assert_identical

pytestmark = pytest.mark.usefixtures("poisoned_outputs")

MASKED = {
    ("nvfp4", False): fg.scaled_fp4_grouped_quantize,
    ("nvfp4", True): fg.silu_and_mul_scaled_nvfp4_experts_quantize,
    ("mxfp8", False): lambda a, mask, _: fg.mxfp8_grouped_quantize(a, mask),
    ("mxfp8", True): lambda a, mask, _: fg.silu_and_mul_mxfp8_experts_quantize(a, mask),
}


def activate(x):
    gate, up = x.float().chunk(2, -1)
    return (silu(gate) * up).to(x.dtype)


def check_masked(name, fused, a, counts, results, global_scales):
    values, scales = results
    batch, rows, _ = a.shape
    assert scales.dtype == (torch.float8_e4m3fn if name == "nvfp4" else torch.uint8)
    assert (*scales.shape[:4], scales.shape[5]) == (32, 4, -(-rows // 128), 4, batch)
    values = reference.as_bytes(values.permute(2, 0, 1))
    scales = reference.as_bytes(scales.permute(5, 2, 4, 0, 1, 3))
    x = reference.as_float32(activate(a) if fused else a)
    for b, count in enumerate(np.clip(counts, 0, rows)):
        if name == "nvfp4":
            expected = reference.quantize_nvfp4(x[b, :count], global_scales[b].item())
        else:
            padded = np.pad(x[b, :count], ((0, 0), (0, -x.shape[2] % 128)))
            expected = reference.quantize_mx(padded, reference.E4M3)
        linear = reference.linear_scales(scales[b], 0, count, expected[1].shape[1])
        np.testing.assert_array_equal(values[b, :count], expected[0])
        np.testing.assert_array_equal(linear, expected[1])
    return values


@pytest.mark.parametrize(("name", "fused"), MASKED)
@settings(max_examples=20)
@given(
    counts=st.lists(st.sampled_from([-1, 0, 0, 1, 2**31 - 1]) | st.integers(0, 140), min_size=1),
    repeats=st.sampled_from([1, 9]),
    rows=st.sampled_from([1, 5, 128, 131]),
    blocks=st.integers(1, 9),
    dtype=st.sampled_from(HALVES),
)
def test_masked(name, fused, counts, repeats, rows, blocks, dtype):
    counts = counts * repeats
    cols = blocks * (16 if name == "nvfp4" else 32) * (1 + fused)
    a = random_matrix(len(counts) * rows, cols, dtype).view(-1, rows, cols)
    mask = torch.tensor(counts, dtype=torch.int32, device="cuda")
    global_scales = torch.linspace(3, 50, len(counts), device="cuda")
    for _ in range(2):
        results = MASKED[name, fused](a, mask, global_scales)
        values = check_masked(name, fused, a, counts, results, global_scales)
        if name == "nvfp4":
            assert all((values[b, max(count, 0) :] == 0xFF).all() for b, count in enumerate(counts))


@pytest.mark.parametrize(("name", "fused"), MASKED)
def test_one_graph_serves_every_mask_with_more_rows_than_the_gpu_has_threads(name, fused):
    a = random_matrix(40 * 200, 2048).view(40, 200, 2048)
    mask, global_scales = torch.zeros(40, dtype=torch.int32).cuda(), torch.ones(40).cuda()
    MASKED[name, fused](a, mask, global_scales)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = MASKED[name, fused](a, mask, global_scales)
    for counts in ([0] * 39 + [200], list(range(161, 201))):
        mask.copy_(torch.tensor(counts))
        graph.replay()
        check_masked(name, fused, a, counts, results, global_scales)


@pytest.mark.parametrize("shape", [(1, 1, 16), (3, 128, 80), (35, 131, 464)], ids=str)
@pytest.mark.parametrize("dtype", HALVES)
def test_batched(shape, dtype):
    a = random_matrix(shape[0] * shape[1], shape[2], dtype).view(shape)
    for global_scale in (torch.tensor([40.3]).cuda(), torch.linspace(3, 50, shape[0]).cuda()):
        each = zip(a, global_scale.expand(shape[0]), strict=True)
        values, scales = map(torch.stack, zip(*(fg.fp4_quantize(*x) for x in each), strict=True))
        assert_identical(fg.nvfp4_batched_quantize(a, global_scale), (values, scales.flatten(1)))


@pytest.mark.parametrize("shape", [(0, 4, 64), (3, 0, 64)], ids=str)
def test_empty_batches(shape):
    a = torch.empty(shape, dtype=torch.bfloat16, device="cuda")
    assert fg.nvfp4_batched_quantize(a, 1.0)[0].shape == (*shape[:2], 32)
    for quantize in MASKED.values():
        results = quantize(a, torch.ones(shape[0], dtype=torch.int32).cuda(), 1.0)
        assert [each.numel() for each in results] == [0, 0]


@pytest.mark.parametrize("layout", [(True, False), (True, True), (False, False)], ids=str)
@pytest.mark.parametrize("dtype", HALVES)
def test_fused_nvfp4(layout, dtype):
    every = every_value(dtype).nan_to_num(0, 0, 0).clamp(max=1000).view(-1, 16)
    for x in (
        random_matrix(1, 32, dtype),
        random_matrix(262, 2 * 464, dtype).view(2, 131, -1),
        torch.cat([every, random_matrix(len(every), 16, dtype)], 1),
    ):
        expected = fg.fp4_quantize(activate(x).flatten(0, -2), 40.3, 16, False, *layout)
        assert_identical(fg.silu_and_mul_nvfp4_quantize(x, 40.3, 16, *layout), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, mask, g: (a.float(), mask, g), "^a must be float16 or bfloat16"),
        (lambda a, mask, g: (a.mT, mask, g), "^a must be contiguous"),
        (lambda a, mask, g: (a, mask.long(), g), "^mask must be int32"),
        (lambda a, mask, g: (a, mask.cpu(), g), "^mask must be a CUDA tensor"),
        (lambda a, mask, g: (a, mask[:2], g), "^mask must have size 3"),
        (lambda a, mask, g: (a, mask, g[:2]), "^a_global_sf .* each of 3 matrices"),
    ],
)
def test_refusals(change, message):
    a = random_matrix(96, 32).view(3, 32, 32)
    arguments = a, torch.ones(3, dtype=torch.int32).cuda(), torch.ones(3).cuda()
    fg.scaled_fp4_grouped_quantize(*arguments)
    with pytest.raises(ValueError, match=message):
        fg.scaled_fp4_grouped_quantize(*change(*arguments))
