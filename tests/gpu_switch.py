"""Turns a skip for want of a GPU into a failure, on a machine that is meant to have one."""

import os

import pytest

SWITCH = "FLASHINFER_GEMM_REQUIRE_GPU"


def skip_without_gpu(reason):
    if os.environ.get(SWITCH, "").strip().lower() in ("", "0", "false", "no", "off"):
        pytest.skip(reason, allow_module_level=True)
    pytest.fail(f"{SWITCH} is set, but this test {reason}", pytrace=False)
