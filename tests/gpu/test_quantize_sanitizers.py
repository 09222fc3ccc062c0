"""compute-sanitizer finds no stray access and no race in any quantizer, on ragged shapes."""

import pytest
import torch

import flashinfer_gemm as fg
from tests.gpu.test_gemm_sanitizers import expect_clean
from tests.gpu.test_quantize_batches import MASKED
from tests.gpu.test_quantize_fp8 import QUANTIZERS

SHAPES = [(1, 32), (7, 1056), (3, 8224), (2, 81920), (1031, 1184)]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_clean(tool):
    expect_clean(tool, "tests.gpu.test_quantize_sanitizers")


if __name__ == "__main__":
    for rows, cols in SHAPES:
        x = torch.randn(rows, cols, dtype=torch.bfloat16, device="cuda")
        for fused in (False, True):
            for quantize in QUANTIZERS.values():
                quantize(x, silu_and_mul=fused)
            for group_size in (48, 528):
                fg.fp8_quantize_per_group(
                    x, group_size, column_major_scales=True, silu_and_mul=fused
                )
        for layout in fg.SfLayout:
            fg.nvfp4_quantize(x, 1.0, layout, per_token_activation=True)
            fg.mxfp4_quantize(x, sfLayout=layout)
            fg.mxfp8_quantize(x, alignment=128, sf_swizzle_layout=layout)
        fg.silu_and_mul_nvfp4_quantize(x, 1.0)

    a = torch.randn(35, 131, 320, dtype=torch.float16, device="cuda")
    mask = torch.tensor([-5, 0, 1, 130, 131, 132, 2**31 - 1] * 5, dtype=torch.int32, device="cuda")
    for quantize in MASKED.values():
        quantize(a, mask, torch.ones(35, device="cuda"))
    fg.nvfp4_batched_quantize(a, 1.0)
    torch.cuda.synchronize()
