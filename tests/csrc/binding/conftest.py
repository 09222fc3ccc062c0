"""Runs the operators on CPU tensors, through all their checks and up to the launch."""

import pytest
import tvm_ffi

from flashinfer_gemm.gemm import arguments, dispatch, packing
from tests import tools
from tests.gpu import gemm_cases


@pytest.fixture(scope="session")
def checks():
    return tvm_ffi.load_module(tools.path("GEMM_CHECKS"))


@pytest.fixture(autouse=True)
def problems(checks, monkeypatch):
    """Gains the fields of each problem that would have been launched."""
    parse, launched = checks.get_parse(), []
    monkeypatch.setattr(
        dispatch, "_launch", lambda call: launched.append(dict(parse(*call.with_names())))
    )
    monkeypatch.setattr(arguments, "is_traced", lambda: True)  # Then a CPU tensor passes.
    monkeypatch.setattr(packing, "_pack", lambda *tensors: None)
    monkeypatch.setattr(packing, "_holds", lambda format, drops: True)
    monkeypatch.setattr(gemm_cases, "DEVICE", "cpu")
    return launched
