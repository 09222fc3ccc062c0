"""Every test in this folder needs a GPU."""

from unittest import mock

import pytest
import torch

from tests.gpu_switch import skip_without_gpu


def pytest_runtest_setup(item):
    if not torch.cuda.is_available():
        skip_without_gpu("needs a CUDA GPU, and PyTorch sees none")


@pytest.fixture(scope="module")
def poisoned_outputs():
    """Fills the quantizers' fresh results with 0xFF or NaN, so that an unwritten byte shows.

    PyTorch's switch does that for a first call, and repeated calls allocate past it.
    """

    def allocator(shape, dtype, strides):
        return lambda: torch.empty_strided(shape, strides, dtype=dtype, device="cuda")

    torch.use_deterministic_algorithms(True)
    with mock.patch.multiple("flashinfer_gemm.quantization.launch", allocator=allocator, _plans={}):
        yield
    torch.use_deterministic_algorithms(False)
