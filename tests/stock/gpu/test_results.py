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
PREFILL = (
    "batch_prefill_with_kv_cache_dtype_q_f16_dtype_kv_f16_dtype_o_f16_dtype_idx_i32"
    "_head_dim_qk_64_head_dim_vo_64_posenc_0_use_swa_False_use_logits_cap_False"
    "_f16qk_False_kv_stride_equal"
)
MLA = (
    "batch_mla_attention_dtype_q_f16_dtype_kv_f16_dtype_o_f16_dtype_idx_i32"
    "_head_dim_ckv_512_head_dim_kpe_64_profiler_False_planabi2"
)
XQA = (
    "xqa_input_f16_kv_cache_f16_output_f16_page_size_16_head_dim_128_head_group_ratio_4"
    "_use_sliding_window_False_use_spec_dec_False_spec_q_seq_len_1"
)
STATE_SPACE = (
    "selective_state_update_s_bf16_i_bf16_w_bf16_a_f32_si_i64_d_64_ds_128_nt_1_cs_i32_na_i64_sm90"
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


def attention(q, k, v, scale, mask=None):
    """All are [tokens, heads, size]. Several heads of q may share one of k and v."""
    k, v = (each.float().repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q.float(), k) * scale
    if mask is not None:
        scores.masked_fill_(~mask, -math.inf)
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)


def workspace():
    return torch.zeros(128 << 20, dtype=torch.uint8, device="cuda")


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
    decoder = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace())
    decoder.plan(indices(0, 40), indices(*range(40)), indices(9), 8, 8, 128, 16)
    k, v = (each.flatten(0, 1)[:-7] for each in cache.unbind(1))
    assert_close(decoder.run(q, cache), attention(q, k, v, 128**-0.5), 1e-3)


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
    gemm = flashinfer.SegmentGEMMWrapper(workspace(), backend="sm90")
    actual = gemm.run(x, weights, 3, True, seg_lens=torch.tensor(lengths, device="cuda"))
    parts = zip(x.split(lengths), weights, strict=True)
    assert_close(actual, torch.cat([part.float() @ w.float().T for part, w in parts]))


def test_prefill_attention(using):
    using(PREFILL)
    q, k, v = random(70, 8, 64), random(200, 2, 64), random(200, 2, 64)
    prefill = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(workspace(), backend="fa2")
    prefill.plan(indices(0, 70), indices(0, 200), 8, 2, 64, causal=True)
    causal = torch.ones(70, 200, dtype=torch.bool, device="cuda").tril(130)
    assert_close(prefill.run(q, k, v), attention(q, k, v, 1 / 8, causal))


def test_latent_attention(using):
    using(MLA)
    q, cache = random(1, 16, 576), random(10, 16, 576)
    mla = flashinfer.mla.BatchMLAPagedAttentionWrapper(workspace(), backend="fa2")
    pages = indices(0, 1), indices(0, 10), indices(*range(10)), indices(150)
    mla.plan(*pages, 16, 512, 64, 16, False, 0.04, torch.float16, torch.float16)
    parts = (each.contiguous() for whole in (q, cache) for each in whole.split(512, -1))
    k = cache.flatten(0, 1)[:150, None]
    assert_close(mla.run(*parts), attention(q, k, k[..., :512], 0.04))


def test_latent_attention_in_a_window(using):
    using("mla_swa_sm90")
    q, cache = random(1, 1, 64, 1088, dtype=torch.bfloat16), random(12, 64, 1088).bfloat16()
    pages, length = indices(*range(12))[None], indices(700)
    actual = importlib.import_module("flashinfer.mla._swa").batch_decode_with_kv_cache_mla_swa(
        q, cache, workspace(), pages, length, window_left=512, sm_scale=0.03
    )
    k = cache.flatten(0, 1)[700 - 513 : 700, None]
    assert_close(actual[0], attention(q[0], k, k[..., :1024], 0.03), 1e-2)


def test_sparse_attention(using):
    using("qsa_sparse_paged_attention")
    (q, gate), (k, v) = random(2, 1, 8, 256).bfloat16(), random(2, 8, 16, 2, 256).bfloat16()
    chosen = list(range(0, 128, 2))
    selection, pages = indices(*chosen, len(chosen))[None], indices(*range(8))[None]
    actual = flashinfer.sparse.qsa_sparse_paged_attention(
        q, k, v, selection, pages, indices(0), False, output_gate=gate
    )
    k, v = (each.flatten(0, 1)[chosen] for each in (k, v))
    assert_close(actual, attention(q, k, v, 1 / 16) * gate.float().sigmoid(), 1e-2)


def test_xqa_attention(using):
    using(XQA)
    q, (k, v) = random(1, 1, 8, 128), random(2, 16, 16, 2, 128)
    pages, length = indices(*range(16))[None], indices(250)[None].view(torch.uint32)
    actual, semaphores = torch.empty_like(q), indices(*[0] * 64).view(torch.uint32)
    flashinfer.xqa(q, k, v, pages, length, actual, workspace(), semaphores, 2, 16)
    k, v = (each.flatten(0, 1)[:250] for each in (k, v))
    assert_close(actual[0], attention(q[0], k, v, 128**-0.5))


def test_state_space_step(using):
    using(STATE_SPACE)
    state, x = random(3, 8, 64, 128).bfloat16(), random(3, 8, 64).bfloat16()
    b, c = random(2, 3, 1, 128).bfloat16()
    step = random(3, 8, 1).bfloat16().abs().expand(3, 8, 64)
    a = (-torch.rand(8, 1, 1, device="cuda")).expand(8, 64, 128)
    d = random(8, 1).bfloat16().expand(8, 64)
    after = state * (step[..., None] * a).exp() + (step.float() * x)[..., None] * b[:, :, None]
    actual = flashinfer.mamba.selective_state_update(
        state, x, step, a, b, c, d, state_batch_indices=indices(0, 1, 2).long()
    )
    assert_close(state, after, 2e-2)
    assert_close(actual, (after * c[:, :, None]).sum(-1) + d.float() * x, 2e-2)


def test_adapters_of_experts(using):
    using("bgmv_moe")
    x, weights = random(5, 1024), random(2, 4, 16, 1024) / 32
    tokens, experts = indices(0, 1, 2, 3, 4, 4).long(), indices(3, 0, 1, 1, 2, 0).long()
    adapters = indices(1, 0, 0, 1, 1).long()
    starts = torch.tensor([[each.data_ptr() for each in weights[0]]], device="cuda")
    actual = torch.zeros(1, 6, 16, dtype=x.dtype, device="cuda")
    importlib.import_module("flashinfer.fused_moe.bgmv_moe").bgmv_moe_shrink(
        actual, x, starts, tokens, experts, adapters, weights.stride(0)
    )
    chosen = weights[adapters[tokens], experts].float()
    assert_close(actual[0], torch.einsum("prh,ph->pr", chosen, x[tokens].float()))


def test_routing_by_a_table(using):
    using("hash_topk")
    logits, tokens = random(9, 64, dtype=torch.float32), torch.randint(100, (9,), device="cuda")
    table = torch.randint(64, (100, 6), device="cuda", dtype=torch.int32)
    weights, experts = flashinfer.fused_moe.hash_topk(logits, tokens, table)
    scores = functional.softplus(logits).sqrt().gather(1, table[tokens].long())
    assert torch.equal(experts, table[tokens])
    assert_close(weights, scores / scores.sum(1, keepdim=True), 1e-4)


def test_mixing_residuals(using):
    using("mhc")
    x, residual = random(7, 4096).bfloat16(), random(7, 4, 4096).bfloat16()
    post, mix = random(7, 4).float(), random(7, 4, 4).float()
    expected = x[:, None] * post[..., None] + mix.mT @ residual.float()
    actual = importlib.import_module("flashinfer.mhc").mhc_post(x, residual, post, mix)
    assert_close(actual, expected, 1e-2)


def test_packing_bits(using):
    using("quantization")
    bits = random(1000 * 8) > 0
    expected = (bits.view(-1, 8).long() << torch.arange(7, -1, -1, device="cuda")).sum(1)
    assert flashinfer.packbits(bits, bitorder="big").tolist() == expected.tolist()


def test_statistics_for_the_log(using, capfd):
    using("api_log_stats")
    report = importlib.import_module("flashinfer.api_logging")._launch_gpu_stats_kernel
    report(torch.tensor([1, 2, 6, math.nan], device="cuda"))
    torch.cuda.synchronize()
    assert "numel=4 min=1.000000 max=6.000000 mean=3.000000 nan=1" in capfd.readouterr().out
