"""`flashinfer-gemm self-test` passes on this GPU, and its quantizer checks can fail."""

import pytest
import torch

import flashinfer_gemm
from flashinfer_gemm import cli
from flashinfer_gemm.quantization import self_test


def test_passes(capsys):
    assert cli.main(["self-test"]) == 0, capsys.readouterr().out


def test_notices_a_wrong_quantizer(monkeypatch):
    monkeypatch.setattr(
        self_test, "mxfp4_quantize", lambda x: flashinfer_gemm.mxfp4_quantize(x.flip(1))
    )
    check = dict(self_test.checks(torch.device("cuda")))["mxfp4_quantize torch.float16"]
    with pytest.raises(AssertionError, match="value bytes differ"):
        check()
