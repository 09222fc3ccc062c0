"""This package's operators as contenders, through the public API and with default tactics."""

import torch
from torch import Tensor

import flashinfer_gemm
from benchmarks.gemm import operands
from benchmarks.gemm.contender import Contender, Multiply, Weights
from flashinfer_gemm.gemm import gemm_fp8_nt_groupwise, packing
from flashinfer_gemm.gemm.general import matmul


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


def linear(token_encoding: str, weight_encoding: str, n: int, k: int) -> Contender:
    """The GEMM that `linear` makes of such operands. FP8 has a scale for each token or channel."""
    w = operands.weights(weight_encoding, n, k)
    name = "_".join(dict.fromkeys((token_encoding, weight_encoding)))
    parts: dict[str, Tensor | None] = {"b": w.codes}
    if weight_encoding == "fp8":
        parts["column_scales"] = w.scales.flatten()
    elif weight_encoding == "groupwise":
        parts["b_scale"] = w.scales
    else:
        parts = packing.pack(name, w.codes, w.scales)._asdict()
    stored = {part: tensor for part, tensor in parts.items() if tensor is not None}

    def tokens(m: int) -> tuple[Tensor, Multiply]:
        a, row_scales, values = operands.tokens(token_encoding, m, k)

        def multiply(b: Weights, out: Tensor) -> object:
            part = dict(zip(stored, b, strict=True)).get
            return matmul(
                name,
                a,
                b[0],
                b_scale=part("b_scale"),
                row_scales=row_scales,
                column_scales=part("column_scales"),
                out=out,
            )

        return values, multiply

    return Contender(list(stored.values()), w.values, tokens, operands.out_dtype(token_encoding))
