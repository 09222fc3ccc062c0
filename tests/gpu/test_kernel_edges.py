"""Sizes that end inside a kernel's unit of work, and a bias for every format."""

import numpy as np
import pytest
import torch

from tests.gpu.gemm_cases import VARIANTS


def build(variant, m, n, k):
    """Unlike `make`, this never rounds a size up."""
    return VARIANTS[variant][0](np.random.default_rng(0), m, n, k)


def check_every_tactic(case):
    case.check(case())
    for tactic, out in case.results_of_every_tactic():
        case.check(out, tactic)


@pytest.mark.parametrize("variant", ["nvfp4", "nvfp4_trtllm", "nvfp4_per_token", "bf16_fp4"])
@pytest.mark.parametrize("k", [16, 464, 1424])
@pytest.mark.parametrize("m", [1, 13, 150])
def test_an_odd_number_of_nvfp4_blocks(variant, m, k):
    check_every_tactic(build(variant, m, 160, k))


@pytest.mark.parametrize("variant", [name for name in VARIANTS if "groupwise" in name])
@pytest.mark.parametrize(("n", "k"), [(576, 10944), (576, 16), (200, 144), (2112, 1136)])
@pytest.mark.parametrize("m", [3, 30, 300])
def test_a_last_group_that_is_cut_short(variant, m, n, k):
    check_every_tactic(build(variant, m, n, k))


@pytest.mark.parametrize("variant", ["groupwise", "mxfp8", "nvfp4_per_token", "mxfp4", "bf16_fp4"])
@pytest.mark.parametrize("shape", [(5, 144, 4096), (70, 400, 4096), (700, 2064, 256)])
def test_every_tactic_takes_a_bias(variant, shape):
    case = build(variant, *shape)
    tactics = case.tactics()
    bias = (case.expected.std() * torch.linspace(-2, 2, shape[1], device="cuda")).bfloat16()
    case.arguments["bias"] = bias
    case.expected += bias.double()
    assert {name for name in tactics if not name.startswith("sm")} <= set(case.tactics())
    check_every_tactic(case)
