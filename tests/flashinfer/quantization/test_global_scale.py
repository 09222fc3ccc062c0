"""How a global scale reaches the kernels, with the CPU in the place of their device."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from flashinfer_gemm.quantization.global_scale import for_kernel

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "given",
    [3, 3.0, np.float32(3), torch.tensor([[3]]).bfloat16(), torch.nn.Parameter(torch.tensor(3.0))],
)
def test_one_value_on_the_host_becomes_a_number(given):
    assert for_kernel("g", given, CPU) == (None, 3.0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.float8_e4m3fn])
def test_values_for_rows_become_contiguous_float32(dtype):
    tensor, _ = for_kernel("g", torch.arange(6.0).to(dtype)[1::2], CPU)
    assert (tensor.tolist(), tensor.dtype, tensor.stride()) == ([1, 3, 5], torch.float32, (1,))


@pytest.mark.parametrize("given", ["3.0", object(), torch.tensor(True), torch.tensor(1j)])
def test_what_is_no_real_number_is_refused(given):
    with pytest.raises(ValueError, match=r"^g must"):
        for_kernel("g", given, CPU)


def test_a_number_that_changes_is_compiled_twice_at_most():
    def scale(x, given):
        tensor, number = for_kernel("g", given, x.device)
        return x * (number if tensor is None else tensor), tensor is None

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(scale, backend=counter, fullgraph=True)
    for step in range(12):
        result, is_constant = compiled(torch.ones(2), 0.1 + step)
        assert result.tolist() == [np.float32(0.1 + step)] * 2
        assert is_constant == (step == 0)
    assert counter.frame_count == 2
