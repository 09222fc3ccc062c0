"""FlashInfer's own package, running our modules. A test skips unless its module is installed."""

import importlib
import importlib.metadata
import math
from pathlib import Path

import pytest

from tests.gpu_switch import skip_without_gpu

torch = pytest.importorskip("torch")
functional = torch.nn.functional

if not torch.cuda.is_available():
    skip_without_gpu("needs a GPU")
if not list(importlib.metadata.distributions(name="flashinfer-python")):
    pytest.skip("needs flashinfer-python", allow_module_level=True)

flashinfer = importlib.import_module("flashinfer")
artifacts = importlib.import_module("flashinfer.jit.env").get_aot_artifacts

DECODE = (
    "batch_decode_with_kv_cache_dtype_q_f16_dtype_kv_f16_dtype_o_f16_dtype_idx_i32"
    "_head_dim_qk_128_head_dim_vo_128_posenc_0_use_swa_False_use_logits_cap_False"
)


@pytest.fixture
def using(monkeypatch):
    """Names the module under test, and afterwards checks that the provider's file was loaded."""
    monkeypatch.setenv("FLASHINFER_DISABLE_JIT", "1")
    torch.manual_seed(0)
    paths = []

    def use(module):
        if not artifacts(module):
            pytest.skip(f"no provider holds {module}")
        paths.append(str(artifacts(module)[0].path))

    yield use
    mapped = Path("/proc/self/maps").read_text()
    assert all(path in mapped for path in paths)


def random(*shape, dtype=torch.float16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def indices(*values):
    return torch.tensor(values, device="cuda", dtype=torch.int32)


def assert_close(actual, expected, tolerance=4e-3):
    torch.testing.assert_close(actual.float(), expected.float(), rtol=tolerance, atol=tolerance)


def test_norm(using):
    using("norm")
    x, weight = random(19, 1024), random(1024)
    expected = functional.rms_norm(x.float(), [1024], weight.float(), 1e-6)
    assert_close(flashinfer.rmsnorm(x, weight, backend="cuda"), expected)


def test_rope(using):
    using("rope")
    q, k, positions = random(33, 8, 128), random(33, 2, 128), indices(*range(5, 38))
    angles = positions[:, None, None] * 1e4 ** (-torch.arange(64, device="cuda") / 64)
    for x, actual in zip((q, k), flashinfer.apply_rope_pos_ids(q, k, positions), strict=True):
        rotated = torch.complex(*x.float().chunk(2, -1)) * torch.exp(1j * angles)
        assert_close(actual, torch.cat([rotated.real, rotated.imag], -1))


@pytest.mark.parametrize(
    ("module", "activation"),
    [
        ("silu_and_mul", functional.silu),
        ("gelu_and_mul", functional.gelu),
        ("gelu_tanh_and_mul", lambda x: functional.gelu(x, approximate="tanh")),
    ],
)
def test_activation(using, module, activation):
    using(module)
    x = random(19, 2048)
    gate, up = x.float().chunk(2, -1)
    assert_close(getattr(flashinfer.activation, module)(x), activation(gate) * up)


def test_sampling(using):
    using("sampling")
    probabilities = torch.softmax(random(5, 1000, dtype=torch.float32), -1)
    best = flashinfer.sampling.top_k_sampling_from_probs(probabilities, 1)
    assert best.tolist() == probabilities.argmax(-1).tolist()

    weights = torch.tensor([0.1, 0.2, 0.3, 0.4], device="cuda")
    drawn = flashinfer.sampling.sampling_from_probs(weights.repeat(20000, 1))
    assert_close(drawn.bincount() / 20000, weights, 0.02)


def test_merging_attention_states(using):
    using("cascade")
    values, sums = random(2, 7, 4, 128), random(2, 7, 4, dtype=torch.float32)
    merged, total = flashinfer.merge_state(values[0], sums[0], values[1], sums[1])
    assert_close(merged, (values * torch.softmax(sums * math.log(2), 0)[..., None]).sum(0))
    assert_close(total, sums.exp2().sum(0).log2())


def test_appending_to_a_paged_cache(using):
    using("page")
    new, cache = random(2, 20, 4, 128), random(3, 2, 16, 4, 128)
    expected = cache.clone()
    expected[2], expected[0, :, :4] = new[:, :16], new[:, 16:]
    batch, positions = indices(*[0] * 20), indices(*range(20))
    flashinfer.append_paged_kv_cache(
        *new, batch, positions, cache, indices(2, 0), indices(0, 2), indices(4)
    )
    assert torch.equal(cache, expected)


def test_decode_attention(using):
    using(DECODE)
    q, cache = random(1, 8, 128), random(40, 2, 16, 8, 128)
    workspace = torch.zeros(64 << 20, dtype=torch.uint8, device="cuda")
    decoder = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace)
    decoder.plan(indices(0, 40), indices(*range(40)), indices(9), 8, 8, 128, 16)
    k, v = (each.flatten(0, 1)[:-7].float() for each in cache.unbind(1))
    weights = torch.softmax(torch.einsum("hd,thd->ht", q[0].float(), k) / math.sqrt(128), -1)
    assert_close(decoder.run(q, cache)[0], torch.einsum("ht,thd->hd", weights, v), 1e-3)


def test_interleaving_fp4_scales(using):
    using("fp4_quantization_{}{}".format(*torch.cuda.get_device_capability()))
    scales = torch.randint(256, (256, 8), device="cuda", dtype=torch.uint8)
    expected = scales.view(2, 4, 32, 2, 4).permute(0, 3, 2, 1, 4).flatten()
    assert torch.equal(flashinfer.block_scale_interleave(scales), expected)


def test_dequantizing_fp4(using):
    using("fp4_kv_dequant")
    packed = torch.randint(256, (8, 64), device="cuda", dtype=torch.uint8)
    scales = (torch.rand(8, 8, device="cuda") + 0.5).to(torch.float8_e4m3fn)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda")
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1).long()
    values = torch.cat([magnitudes, -magnitudes])[codes]
    actual = flashinfer.nvfp4_kv_dequantize(
        packed, scales.view(torch.uint8), torch.ones(1, device="cuda"), torch.float16
    )
    assert_close(actual, values * scales.float().repeat_interleave(16, -1))


def test_gemm_through_cublas(using):
    using("mm_bf16_cublaslt")
    a, w = random(48, 256, dtype=torch.bfloat16), random(128, 256, dtype=torch.bfloat16)
    assert_close(flashinfer.mm_bf16(a, w.T, backend="cublaslt"), a.float() @ w.float().T, 2e-2)


def test_gemm_through_the_driver(using):
    using("tinygemm2")
    a, w = random(8, 1024, dtype=torch.bfloat16), random(128, 1024, dtype=torch.bfloat16)
    out = torch.empty(8, 128, device="cuda", dtype=torch.bfloat16)
    # The public function prefers other modules for some shapes.
    module = importlib.import_module("flashinfer.gemm.routergemm").get_tinygemm2_module()
    module.tinygemm2_nobias_op(a, w, out, False)
    assert_close(out, a.float() @ w.float().T, 2e-2)


def test_grouped_gemm_through_cutlass(using):
    using("gemm_sm90")
    lengths = [70, 1, 129]
    x, weights = random(sum(lengths), 256), random(3, 128, 256) / 16
    workspace = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")
    gemm = flashinfer.SegmentGEMMWrapper(workspace, backend="sm90")
    actual = gemm.run(x, weights, 3, True, seg_lens=torch.tensor(lengths, device="cuda"))
    parts = zip(x.split(lengths), weights, strict=True)
    assert_close(actual, torch.cat([part.float() @ w.float().T for part, w in parts]))
