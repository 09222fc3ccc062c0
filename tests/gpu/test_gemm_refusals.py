"""The refusals that need a GPU. tests/csrc/binding has the others."""

import pytest
import torch

import flashinfer_gemm
from tests.gpu.gemm_cases import MAIN_VARIANTS, make


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_repeated_call_is_checked_as_much_as_the_first(variant):
    case = make(variant)
    case()
    untouched = case.poisoned()
    for name, tensor in [*case.arguments.items(), ("out", untouched)]:
        if not torch.is_tensor(tensor):
            continue
        wrong = [torch.empty_like(tensor, dtype=torch.int16), tensor.new_empty(3, 5, 7, 16), "1"]
        for value in wrong + ([tensor.cpu()] if tensor.numel() > 1 else []):
            with pytest.raises(ValueError, match=rf"\b{name}\b"):
                case(**{"out": untouched, name: value})
    assert untouched.isnan().all()


def test_a_repeated_call_is_checked_for_overlap_and_for_its_numbers():
    case = make("bf16_fp4", n=512, k=512)
    case(alpha=1.0)
    with pytest.raises(ValueError, match="out must not overlap a"):
        case(alpha=1.0, out=case.arguments["a"])
    with pytest.raises(ValueError, match="alpha must be finite"):
        case(alpha=torch.inf)
    out = case()
    with pytest.raises(ValueError, match="out must not overlap alpha"):
        case(alpha=out.view(torch.float32)[0, :1], out=out)


def test_weights_that_cannot_be_packed():
    b, scales = (torch.zeros(n, 32, dtype=torch.uint8, device="cuda") for n in (24, 16))
    with pytest.raises(ValueError, match="b must have N and K that are multiples of 16"):
        flashinfer_gemm.prepare_bf16_fp4_weights(b, scales, backend="cudnn")
    with pytest.raises(ValueError, match="b_descale must hold 128 x 4 scales"):
        flashinfer_gemm.prepare_bf16_fp4_weights(b[:16], scales[:8], backend="cudnn")
