"""A bad argument is refused under its own name."""

import pytest
import torch

from tests.gpu.gemm_cases import MAIN_VARIANTS, PATH_VARIANTS, make, released_bf16_fp4

GLOBAL_SCALES = ("alpha", "A_scale", "B_scale")


def refuses(case, name, value, reason="", **others):
    with pytest.raises(ValueError, match=rf"\b{name}\b.*{reason}"):
        case(**{name: value}, **others)


def tensors_of(case):
    return [(name, value) for name, value in case.arguments.items() if torch.is_tensor(value)]


def like(tensor, offset=0, stride=None):
    """A tensor of the same shape and dtype, elsewhere in a roomy buffer."""
    buffer = tensor.new_empty(4 * tensor.numel() + 64)
    return buffer.as_strided(tensor.shape, stride or tensor.stride(), offset)


@pytest.mark.parametrize("variant", PATH_VARIANTS)
def test_a_number_in_place_of_a_tensor(variant):
    case = make(variant)
    for name, _ in [*tensors_of(case), ("out", None), ("bias", None)]:
        refuses(case, name, "1" if name in GLOBAL_SCALES else 1.0, "must be .*a tensor")


@pytest.mark.parametrize("variant", PATH_VARIANTS)
def test_a_wrong_dtype(variant):
    case = make(variant)
    for name, tensor in [*tensors_of(case), ("out", case.poisoned())]:
        refuses(case, name, torch.empty_like(tensor, dtype=torch.int16), "int16")


@pytest.mark.parametrize("variant", PATH_VARIANTS)
def test_a_wrong_shape(variant):
    case = make(variant)
    for name, tensor in [*tensors_of(case), ("out", case.poisoned())]:
        refuses(case, name, tensor.new_empty(3, 5, 7, 16))
        if name not in map(case.name_of, ("a", "b", "a_rows")) and tensor.numel() > 1:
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


def test_an_output_that_overlaps_itself():
    case = make("bf16_fp4")
    refuses(case, "out", case.poisoned()[:1].expand(24, -1), "share memory")
    batched = make("bmm")
    refuses(batched, "out", batched.poisoned()[:1].expand(3, -1, -1), "share memory")


@pytest.mark.parametrize("variant", MAIN_VARIANTS)
def test_an_output_over_any_input(variant):
    case = make(variant)
    case.arguments["bias"] = torch.zeros(256, dtype=torch.bfloat16)
    for name, tensor in tensors_of(case):
        if name in GLOBAL_SCALES:
            continue  # On the CPU, these become numbers.
        memory = torch.zeros(1 << 20, dtype=torch.uint8)
        moved = memory.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
        out = memory.view(torch.bfloat16)[: case.expected.numel()].view(case.expected.shape)
        refuses(case, "out", out, f"overlap {name}$", **{name: moved})


def test_an_output_that_needs_a_gradient():
    case = make("nvfp4")
    out = case.poisoned().requires_grad_()
    refuses(case, "out", out, "gradient")
    with torch.no_grad():
        assert case(out=out) is out


@pytest.mark.parametrize("variant", ["fp8", "bmm", "nvfp4", "bf16_fp4"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e39, 1e-60, torch.tensor(-torch.inf)])
def test_a_global_scale_that_float32_cannot_hold(variant, value):
    refuses(make(variant), "A_scale" if variant == "bmm" else "alpha", value, "finite")


def test_an_alpha_for_each_column():
    refuses(make("nvfp4", 256, 256), "alpha", torch.ones(1, 256), r"\[M, 1\]")
    refuses(make("nvfp4"), "alpha", torch.ones(256), "M = 24")
    refuses(make("nvfp4"), "alpha", True, "not True")


@pytest.mark.parametrize("variant", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize("rows", [slice(128, 256), slice(0, 128), slice(3, 9)])
def test_some_rows_with_the_scales_of_all(variant, rows):
    case = make(variant, 256)
    refuses(case, "a_descale", case.arguments["a_descale"], "128 x", a=case.arguments["a"][rows])
    refuses(case, "b_descale", case.arguments["b_descale"], "128 x", b=case.arguments["b"][:, rows])


def test_as_many_scales_of_another_matrix():
    case, other = make("nvfp4", 256, 256, 512), make("nvfp4", 128, 128, 1024)
    for name in ("a_descale", "b_descale"):
        refuses(case, name, other.arguments[name], "256 x 32")


def test_a_transposed_copy_of_square_scales():
    case = make("nvfp4", 128, 128, 2048)
    case()
    refuses(case, "b_descale", case.arguments["b_descale"].contiguous(), "square")
    refuses(case, "a_descale", case.arguments["a_descale"].T.contiguous().T, "square")


@pytest.mark.parametrize("variant", ["bf16_fp4", "bf16_fp4_unprepared", "matmul_bf16_nvfp4+groups"])
@pytest.mark.parametrize("k", [976, 992, 1008, 1024])
def test_packed_weights_know_their_k(variant, k):
    case = make(variant, 2, 32, k)
    case()
    for other in {960, 976, 992, 1008, 1024, 1040} - {k}:
        refuses(case, "a", torch.zeros(2, other, dtype=torch.bfloat16), f"K = {other}.*K = {k}")


def test_weights_that_0_1_0_prepared_know_their_tiles(problems):
    case = released_bf16_fp4()
    case()
    assert [problems[0][size] for size in "mnk"] == [3, 32, 80]
    for k in (64, 144):
        refuses(case, "b", case.arguments["b"], a=torch.zeros(3, k, dtype=torch.bfloat16))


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
