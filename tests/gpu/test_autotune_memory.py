"""Tuning needs little more memory than the call that it tunes."""

import torch

from flashinfer_gemm import autotune, mm_fp4, nvfp4_quantize
from flashinfer_gemm.gemm import dispatch, record_tactics, tuning


def test_tuning_holds_one_workspace_at_a_time_and_keeps_none(monkeypatch):
    monkeypatch.setattr(tuning, "results", {})
    (a, a_scales), (b, b_scales) = (
        nvfp4_quantize(torch.ones(rows, 8192, device="cuda"), 1.0) for rows in (4096, 1024)
    )
    out = torch.empty(4096, 1024, dtype=torch.bfloat16, device="cuda")
    with record_tactics() as records:
        mm_fp4(a, b.T, a_scales, b_scales.T, out=out)
    workspace = max(records[0].offered.values())
    copies = 2 * torch.cuda.get_device_properties().L2_cache_size
    slack = 48 << 20  # PyTorch reserves memory in steps of up to 20 MiB.

    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    with autotune(tuning_buckets=(1024, 2048, 4096)):
        mm_fp4(a, b.T, a_scales, b_scales.T, out=out)
    dispatch.forget_launchers()
    (problems,) = tuning.results.values()
    assert [list(buckets) for buckets in problems.values()] == [[1024, 2048, 4096]]
    assert torch.cuda.max_memory_reserved() - before < workspace + copies + slack
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before
