"""Chains of quantizers and GEMMs on several streams, with and without PDL.

None of PyTorch's own kernels runs here, since under CUDA_FORCE_PTX_JIT=1 it may have no PTX that
the GPU can compile. As a program, this exits with the number of rounds that differ.
"""

import contextlib
import sys

import torch

import flashinfer_gemm
from flashinfer_gemm.gemm import disable_pdl
from flashinfer_gemm.gemm.general import matmul

WIDTH, RESULT_WIDTH = 4096, 128
ROWS_OF_EACH_STREAM = (4, 16, 80)
INPUTS = 7


class Chain:
    def __init__(self):
        self.generator = torch.Generator().manual_seed(0)
        self.scale, self.alpha = torch.tensor([64.0]).cuda(), torch.tensor([2.0**-18]).cuda()
        wide, narrow = self.random(WIDTH), self.random(RESULT_WIDTH)
        self.first = flashinfer_gemm.nvfp4_quantize(wide, self.scale)
        self.second = flashinfer_gemm.prepare_bf16_fp4_weights(
            *self.first, self.alpha, backend="cudnn"
        )
        self.third = flashinfer_gemm.mxfp8_quantize(narrow)
        # Three experts share each weight.
        self.experts = [each.expand(3, *each.shape) for each in self.second[:2]]
        self.fp8 = (wide.cpu() * 4).to(torch.float8_e4m3fn).cuda()
        self.offsets = {
            m: torch.tensor([0, 1, m - 1, m], dtype=torch.int32).cuda() for m in ROWS_OF_EACH_STREAM
        }

    def random(self, *rows):
        return torch.randn(*rows, WIDTH, generator=self.generator).bfloat16().cuda()

    def run(self, x, out, pdl):
        """The allocator hands each round the buffers of the last, which hold other values."""
        values, scales = flashinfer_gemm.nvfp4_quantize(x, self.scale, enable_pdl=pdl)
        x = flashinfer_gemm.mm_fp4(values, self.first[0].T, scales, self.first[1].T, self.alpha)
        x = flashinfer_gemm.mm_bf16_fp4(x, *self.second, backend="cudnn")
        offsets = self.offsets[len(x)]
        x = matmul(
            "bf16_nvfp4", x, self.experts[0], None, self.experts[1], alpha=2.0**-12, offsets=offsets
        )
        x = flashinfer_gemm.mm_bf16_fp8(x, self.fp8, 2.0**-8)
        for b, groups in (self.fp8, None), (self.fp8.expand(3, -1, -1), offsets):
            values, scales = flashinfer_gemm.fp8_quantize_per_token(x, enable_pdl=pdl)
            x = matmul("fp8", values, b, alpha=2.0**-8, row_scales=scales, offsets=groups)
        values, scales = flashinfer_gemm.mxfp8_quantize(x, enable_pdl=pdl)
        flashinfer_gemm.mm_mxfp8(values, self.third[0].T, scales, self.third[1], out)


def differing_rounds(rounds=1000):
    """Counts the rounds, of `rounds` on each stream, whose bits PDL changes."""
    chain = Chain()
    inputs = [chain.random(INPUTS, m) for m in ROWS_OF_EACH_STREAM]
    streams = [torch.cuda.Stream() for _ in inputs]
    ballast = chain.random(2 * WIDTH)

    def run(count, pdl):
        outs = [x.new_empty(count, x.shape[1], RESULT_WIDTH) for x in inputs]
        torch.cuda.synchronize()
        with contextlib.nullcontext() if pdl else disable_pdl():
            for start in range(0, count, 50):
                for stream, x, out in zip(streams, inputs, outs, strict=True):
                    with torch.cuda.stream(stream):
                        # Kernels overlap only while the host is ahead of the GPU.
                        for _ in range(8):
                            flashinfer_gemm.mm_bf16_fp4(ballast, *chain.second, backend="cudnn")
                        for index in range(start, min(start + 50, count)):
                            chain.run(x[index % INPUTS], out[index], pdl)
        torch.cuda.synchronize()
        return [out.cpu() for out in outs]

    differing = 0
    for expected, actual in zip(run(INPUTS, False), run(rounds, True), strict=True):
        assert expected.isfinite().all()
        assert not torch.equal(expected[0], expected[1])
        differing += int(
            (actual != expected[torch.arange(rounds) % INPUTS]).flatten(1).any(1).sum()
        )
    return differing


if __name__ == "__main__":
    sys.exit(min(differing_rounds(), 255))
