"""The first-use comparison of the FP4 conversion, on a GPU that poses as a Blackwell."""

import pytest
import torch

from cuda_rules import arch
from flashinfer.quantization import conversion
from flashinfer.runtime import ModuleFunction

QUANTIZE = ModuleFunction("fp4_quantization", "mxfp4_quantize")


@pytest.fixture(autouse=True)
def _blackwell(monkeypatch):
    monkeypatch.setattr(conversion, "gpu_of", lambda _: arch.Gpu(10, 0))


def test_conversion_that_agrees_is_used():
    assert conversion.HardwareConversion(QUANTIZE)[0]


def test_conversion_with_swapped_nibbles_is_set_aside():
    def wrong(in_hardware, x, values, *rest):
        QUANTIZE[0](in_hardware, x, values, *rest)
        if in_hardware:
            values.copy_(values >> 4 | values << 4)

    with pytest.warns(RuntimeWarning, match="set aside on cuda:0"):
        assert not conversion.HardwareConversion({0: wrong})[0]


def test_a_capture_decides_nothing():
    decisions = conversion.HardwareConversion(QUANTIZE)
    counter = torch.zeros(1, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        counter += 1
        assert not decisions[0]
    assert decisions[0]
