"""A bad argument is refused under its own name, and nothing is launched."""

import pytest
import torch

import flashinfer_gemm
from tests.gpu.gemm_cases import MAIN_VARIANTS, make


def refuses(case, name, value, reason=""):
    case()  # A launcher that is already bound must check as much as the first call does.
    untouched = case.poisoned()
    with pytest.raises(ValueError, match=rf"\b{name}\b.*{reason}"):
        case(**{"out": untouched, name: value})
    assert untouched.isnan().all()


def tensors_of(case):
    return [(name, value) for name, value in case.arguments.items() if torch.is_tensor(value)]


def like(tensor, offset=0, stride=None):
    """A tensor of the same shape and dtype, elsewhere in a roomy buffer."""
    buffer = tensor.new_empty(4 * tensor.numel() + 64)
    return buffer.as_strided(tensor.shape, stride or tensor.stride(), offset)


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_tensor_on_the_cpu(variant):
    case = make(variant)
    for name, tensor in [*tensors_of(case), ("out", case.poisoned())]:
        refuses(case, name, tensor.cpu(), "CUDA")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_number_in_place_of_a_tensor(variant):
    case = make(variant)
    for name, _ in [*tensors_of(case), ("out", None)]:
        refuses(case, name, 1.0, "must be a tensor")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_wrong_dtype(variant):
    case = make(variant)
    for name, tensor in [*tensors_of(case), ("out", case.poisoned())]:
        refuses(case, name, torch.empty_like(tensor, dtype=torch.int16), "int16")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_wrong_shape(variant):
    case = make(variant)
    for name, tensor in [*tensors_of(case), ("out", case.poisoned())]:
        refuses(case, name, tensor.new_empty(3, 5, 7, 16))
        if name.lower() not in ("a", "b") and tensor.numel() > 1:
            refuses(case, name, tensor[:-1])


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_operands_that_disagree_on_k(variant):
    case, longer = make(variant), make(variant, k=1024)
    refuses(case, case.name_of("b"), longer.arguments[case.name_of("b")], "size")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_a_k_that_fills_no_block(variant):
    case = make(variant)
    name = case.name_of("a")
    refuses(case, name, case.arguments[name][..., :-4], "not a multiple")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_misaligned_operands(variant):
    case = make(variant)
    for name in map(case.name_of, ("a", "b")):
        refuses(case, name, like(case.arguments[name], offset=1), "16 bytes")
    a = case.arguments[case.name_of("a")]
    odd_rows = like(a, stride=(*a.stride()[:-2], a.shape[-1] + 1, 1))
    refuses(case, case.name_of("a"), odd_rows, "16 bytes")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_transposed_storage(variant):
    case = make(variant)
    for name in map(case.name_of, ("a", "b")):
        tensor = case.arguments[name]
        rows, columns = tensor.shape[-2:]
        flipped = (1, rows) if tensor.stride(-1) == 1 else (columns, 1)
        refuses(case, name, like(tensor, stride=(*tensor.stride()[:-2], *flipped)), "contiguous")
    refuses(case, "out", case.poisoned().mT.contiguous().mT, "contiguous")


def test_an_output_that_overlaps_itself_or_the_input():
    case = make("bf16_fp4", n=512, k=512)
    refuses(case, "out", case.poisoned()[:1].expand(24, -1), "share memory")
    refuses(case, "out", case.arguments["a"], "overlap")
    batched = make("bmm")
    refuses(batched, "out", batched.poisoned()[:1].expand(3, -1, -1), "share memory")


def test_scales_in_another_layout():
    case = make("nvfp4")
    refuses(case, "b_descale", case.arguments["b_descale"].contiguous(), "transposed copy")
    refuses(case, "a_descale", case.arguments["a_descale"][:24], "128x4")
    refuses(case, "a_descale", like(case.arguments["a_descale"], offset=4), "16 bytes")
    with pytest.raises(ValueError, match=r"a_descale.*8x4"):
        case(use_8x4_sf_layout=True)
    case = make("mxfp8")
    refuses(case, "b_descale", case.arguments["b_descale"].view(256, 16), "swizzled")


def test_a_bias_that_does_not_match_the_output():
    case = make("bmm")
    refuses(case, "bias", case.expected.new_zeros(256, dtype=torch.float16), "bfloat16")
    refuses(case, "bias", case.expected.new_zeros(255, dtype=torch.bfloat16), "256")


def test_weights_that_cannot_be_packed():
    b, scales = (torch.zeros(n, 32, dtype=torch.uint8, device="cuda") for n in (24, 16))
    with pytest.raises(ValueError, match="b must have N and K that are multiples of 16"):
        flashinfer_gemm.prepare_bf16_fp4_weights(b, scales, backend="cudnn")
    with pytest.raises(ValueError, match="b_descale must hold 128 x 4 scales"):
        flashinfer_gemm.prepare_bf16_fp4_weights(b[:16], scales[:8], backend="cudnn")
