"""The sizes that real checkpoints have, which few tiles divide."""

import pytest

from flashinfer_gemm.gemm.formats import FORMATS, is_packed
from tests.gpu.gemm_cases import make


def check_every_tactic(format, m, n, k):
    case = make(f"matmul_{format}+scales", m, n, k)
    for tactic, out in case.results_of_every_tactic():
        case.check(out, f"{tactic}, {m} x {n} x {k}")


@pytest.mark.parametrize("format", FORMATS)
def test_sizes_that_end_inside_a_step(format):
    for shape in (3, 576, 10944), (16, 2112, 2880), (140, 2112, 464), (300, 576, 1424):
        check_every_tactic(format, *shape)


# On 132 SMs, Hopper takes these with tiles of 48 and 112 weights.
@pytest.mark.parametrize("format", list(filter(is_packed, FORMATS)))
@pytest.mark.parametrize("m", [3, 16])
def test_sizes_that_suit_low_tiles(format, m):
    check_every_tactic(format, m, 6136, 2880)


@pytest.mark.parametrize("format", ["bf16_fp8", "fp16_groupwise", "fp8_mxfp4", "mxfp8_mxfp4"])
def test_a_long_prompt(format):
    check_every_tactic(format, 2100, 2112, 464)
