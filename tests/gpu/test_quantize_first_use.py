"""The first-use comparison of the FP4 conversion, on a GPU that poses as a Blackwell."""

import pytest
import torch

from flashinfer_gemm import arch, mxfp4_quantize
from flashinfer_gemm.quantization import conversion, launch
from flashinfer_gemm.runtime import ModuleFunction

BIND = ModuleFunction("fp4_quantization", "bind")


@pytest.fixture(autouse=True)
def _blackwell(monkeypatch):
    monkeypatch.setattr(conversion, "gpu_of", lambda _: arch.Gpu(10, 0))


def test_conversion_that_agrees_is_used():
    assert conversion.HardwareConversion(BIND)[0]


def test_conversion_with_swapped_nibbles_is_set_aside():
    def wrong(words, layout):
        def launcher(x, global_scale, values, scales):
            BIND[0](words, layout)(x, global_scale, values, scales)
            if "hardware_e2m1" in words:
                values.copy_(values >> 4 | values << 4)

        return launcher

    with pytest.warns(RuntimeWarning, match="set aside on cuda:0"):
        assert not conversion.HardwareConversion({0: wrong})[0]


def test_a_capture_decides_nothing(monkeypatch):
    decisions = conversion.HardwareConversion(BIND)
    monkeypatch.setattr(launch, "_IN_HARDWARE", decisions)
    monkeypatch.setattr(launch, "_plans", {})
    x = torch.zeros(1, 32, dtype=torch.float16, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        mxfp4_quantize(x)
    assert not decisions
    assert not launch._plans
    mxfp4_quantize(x)
    assert decisions == {0: True}
