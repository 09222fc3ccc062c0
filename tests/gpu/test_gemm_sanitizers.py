"""compute-sanitizer finds no stray access and no race in any tactic, on ragged shapes."""

import shutil
import subprocess
import sys

import pytest

from flashinfer_gemm.gemm import force_tactic
from tests.gpu.gemm_cases import make
from tests.installation import child_environment

SHAPES = [(1, 8, 16), (13, 137, 1056), (131, 264, 400)]
# Blocks that split this K go round their ring of stages. That is too slow to check in every tactic.
LONG_SHAPES = [(3, 72, 20480), (24, 72, 20480)]
# With this tactic, blocks hand sums to each other through the workspace.
TAILS_TACTIC, TAILS_SHAPE = "hopper_128x192", (131, 72, 4096)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    "variants",
    [
        "fp8_prepared bmm",
        "groupwise groupwise_mn",
        "mxfp8 mxfp4_trtllm",
        "nvfp4_per_token bf16_fp4_unprepared",
        "matmul_fp16_nvfp4+scales matmul_bf16_mxfp4 matmul_fp8_mxfp4+scales",
        "matmul_bf16_fp8+scales matmul_fp16_groupwise mxfp8_mxfp4 bmm_mxfp8",
        "matmul_bf16_nvfp4+gather matmul_fp8_mxfp4+groups matmul_fp16_groupwise+groups",
        "matmul_groupwise+gather grouped_fp8 grouped_mxfp8 group_gemm_nvfp4",
    ],
)
def test_clean(tool, variants):
    expect_clean(tool, "tests.gpu.test_gemm_sanitizers", *variants.split())


def expect_clean(tool, *program):
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        pytest.skip("needs compute-sanitizer on PATH")
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", "--kernel-name=kns=flashinfer"]
    command += [sys.executable, "-m", *program]
    # Within one of PyTorch's pooled blocks, an overrun would go unseen.
    environment = child_environment() | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False, timeout=900
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    assert "SUMMARY: 0 " in result.stdout


if __name__ == "__main__":
    for variant in sys.argv[1:]:
        for shape in SHAPES:
            case = make(variant, *shape)
            for tactic, out in case.results_of_every_tactic():
                case.check(out, tactic)
        for shape in LONG_SHAPES:
            case = make(variant, *shape)
            case.check(case())
        case = make(variant, *TAILS_SHAPE)
        if TAILS_TACTIC in case.tactics():
            with force_tactic(TAILS_TACTIC):
                case.check(case())
