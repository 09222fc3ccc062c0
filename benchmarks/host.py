"""Times the host's side of eager calls that allocate their results, beside `torch._scaled_mm`.

Run as `python -m benchmarks.host`. Prints a Markdown table.
"""

import statistics

import torch

import flashinfer_gemm
from benchmarks import tables, timing
from flashinfer_gemm import gemm

_M, _N, _K = 16, 512, 512
_PEER = "`torch._scaled_mm`"
_TURNS = 15


def _calls() -> dict[str, timing.Call]:
    """Each is a lambda around one call, so that they carry the same overhead."""
    bf16 = torch.bfloat16
    x, w = (torch.randn(rows, _K, dtype=bf16, device="cuda") for rows in (_M, _N))
    one = torch.ones((), device="cuda")
    x8, w8 = x.to(torch.float8_e4m3fn), w.to(torch.float8_e4m3fn)
    w8_t, prepared8 = w8.T, flashinfer_gemm.prepare_low_latency_gemm_weights(w8)
    x8_batch, w8_batch = x8[None], w8_t[None]
    x_groups, w_groups = (one.repeat(_K // 128, rows) for rows in (_M, _N // 128))
    x_mx, w_mx = (flashinfer_gemm.mxfp8_quantize(each)[1] for each in (x, w))
    (x4, x_sf), (w4, w_sf) = (flashinfer_gemm.fp4_quantize(each, one) for each in (x, w))
    w4_t, w_sf_t = w4.T, w_sf.T
    packed, packed_sf, _ = flashinfer_gemm.prepare_bf16_fp4_weights(w4, w_sf, backend="cudnn")
    return {
        "`fp4_quantize`": lambda: flashinfer_gemm.fp4_quantize(x, one),
        "`nvfp4_quantize`": lambda: flashinfer_gemm.nvfp4_quantize(x, one),
        "`nvfp4_quantize` per token": lambda: flashinfer_gemm.nvfp4_quantize(
            x, 1 / (448 * 6), per_token_activation=True
        ),
        "`mxfp4_quantize`": lambda: flashinfer_gemm.mxfp4_quantize(x),
        "`mxfp8_quantize`": lambda: flashinfer_gemm.mxfp8_quantize(x),
        "`mm_fp8`": lambda: gemm.mm_fp8(x8, prepared8, one),
        "`bmm_fp8`": lambda: gemm.bmm_fp8(x8_batch, w8_batch, one, one, bf16),
        "`gemm_fp8_nt_groupwise`": lambda: gemm.gemm_fp8_nt_groupwise(
            x8, w8, x_groups, w_groups, "MN"
        ),
        "`mm_mxfp8`": lambda: gemm.mm_mxfp8(x8, w8_t, x_mx, w_mx),
        "`mm_fp4`": lambda: gemm.mm_fp4(x4, w4_t, x_sf, w_sf_t, one),
        "`mm_bf16_fp4`": lambda: gemm.mm_bf16_fp4(x, packed, packed_sf, backend="cudnn"),
        _PEER: lambda: torch._scaled_mm(x8, w8_t, one, one, out_dtype=bf16),
    }


def main() -> None:
    calls = _calls()
    # The calls take turns, since the host's speed drifts.
    turns = [
        {name: timing.host_us(call, rounds=3) for name, call in calls.items()}
        for _ in range(_TURNS)
    ]
    times = {name: statistics.median(turn[name] for turn in turns) for name in calls}
    print(tables.heading("Eager call", "Host µs", f"Of {_PEER}"))
    for name, microseconds in times.items():
        print(tables.line(name, microseconds, microseconds / times[_PEER]))


if __name__ == "__main__":
    main()
