"""The manual's samples that need a GPU."""

import pytest

from flashinfer_gemm.gemm import dispatch, tuning
from tests import manual


@pytest.mark.parametrize("code", manual.samples(needing_a_gpu=True))
def test_sample_runs(code, monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "results", {})
    monkeypatch.setattr(tuning, "_accounted", {})
    manual.run(code, monkeypatch, tmp_path)
    dispatch.forget_launchers()
