"""This package's operators as contenders, through the public API and with default tactics."""

import torch
from torch import Tensor

import flashinfer_gemm
from benchmarks.gemm import operands
from benchmarks.gemm.contender import Contender, Multiply
from flashinfer_gemm.gemm import gemm_fp8_nt_groupwise


def mm_fp8(n: int, k: int) -> Contender:
    w, one = operands.fp8(n, k), torch.ones(1, device="cuda")

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.fp8(m, k)
        return a, lambda b, out: flashinfer_gemm.mm_fp8(a, b[0], one, out=out)

    return Contender([flashinfer_gemm.prepare_low_latency_gemm_weights(w, {})], w, tokens)


def bmm_fp8(n: int, k: int) -> Contender:
    w, one = operands.fp8(n, k), torch.ones(1, device="cuda")

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.fp8(m, k)[None]
        return a[0], lambda b, out: flashinfer_gemm.bmm_fp8(a, b[0], one, one, out.dtype, out[None])

    return Contender([w[None].mT], w, tokens)


def groupwise(n: int, k: int) -> Contender:
    w = operands.groupwise(n, k, 128)

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.groupwise(m, k, 1)
        # The layout of scales that the peer is given too.
        scales = a.scales.T.contiguous()
        return a.values, lambda b, out: gemm_fp8_nt_groupwise(
            a.codes, b[0], scales, b[1], "MN", out=out
        )

    return Contender([w.codes, w.scales.T.contiguous()], w.values, tokens)


def mm_mxfp8(n: int, k: int) -> Contender:
    w = operands.mxfp8(n, k)

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.mxfp8(m, k)
        scales = flashinfer_gemm.block_scale_interleave(a.scales)
        return a.values, lambda b, out: flashinfer_gemm.mm_mxfp8(
            a.codes, b[0], scales, b[1], out=out
        )

    return Contender(
        [w.codes.T, flashinfer_gemm.block_scale_interleave(w.scales)], w.values, tokens
    )


def _swizzled(scales: Tensor) -> Tensor:
    return flashinfer_gemm.block_scale_interleave(scales).view(-1, -(-scales.shape[1] // 4) * 4)


def mm_fp4(n: int, k: int) -> Contender:
    w, one = operands.nvfp4(n, k), torch.ones(1, device="cuda")

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.nvfp4(m, k)
        scales = _swizzled(a.scales)
        return a.values, lambda b, out: flashinfer_gemm.mm_fp4(
            a.codes, b[0], scales, b[1], one, out=out
        )

    return Contender([w.codes.T, _swizzled(w.scales).T], w.values, tokens)


def mm_bf16_fp4(n: int, k: int) -> Contender:
    w = operands.nvfp4(n, k)
    codes, scales, _ = flashinfer_gemm.prepare_bf16_fp4_weights(
        w.codes, _swizzled(w.scales), backend="cute-dsl"
    )

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a = operands.bf16(m, k)
        return a, lambda b, out: flashinfer_gemm.mm_bf16_fp4(
            a, b[0], b[1], backend="cute-dsl", out=out
        )

    return Contender([codes, scales], w.values, tokens)
