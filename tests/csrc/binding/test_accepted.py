"""What FlashInfer's callers and real checkpoints pass reaches a kernel as the problem they mean."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from flashinfer_gemm.gemm import gemm_fp8_nt_groupwise
from flashinfer_gemm.gemm.call import Call
from tests.gpu.gemm_cases import E4M3, PATH_VARIANTS, VARIANTS, make


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("m", "n", "k"), [(0, 32, 128), (1, 1, 16), (7, 576, 464), (130, 64, 1424)]
)
def test_any_whole_number_of_blocks(problems, variant, m, n, k):
    case = make(variant, m, n, k)
    assert case().shape == case.expected.shape
    multiple = 128 if variant == "fp8_prepared" else 32 if "mx" in variant else 16
    assert (problems[0]["m"], problems[0]["k"]) == (m, -(-k // multiple) * multiple)


@pytest.mark.parametrize("variant", [name for name in PATH_VARIANTS if "matmul" not in name])
def test_every_operator_takes_the_same_keywords(problems, variant):
    bias = torch.zeros(256, dtype=torch.bfloat16)
    make(variant)(batch_invariant=True, bias=bias, enable_pdl=False, skip_check=True)
    assert problems[0]["batch_invariant"]
    assert problems[0]["bias"]


@pytest.mark.parametrize("variant", ["fp8", "nvfp4", "bf16_fp4"])
def test_a_global_scale_in_any_form(problems, variant):
    dtypes = torch.float16, torch.bfloat16, torch.float64, E4M3, torch.float8_e8m0fnu
    forms = [2, 2.0, np.float32(2), np.int64(2), torch.nn.Parameter(torch.full((1, 1), 2.0))]
    forms += [torch.tensor(2.0).to(dtype) for dtype in dtypes]
    case = make(variant)
    for alpha in forms:
        case(alpha=alpha)
    assert [problem["factor"] for problem in problems] == [2] * len(forms)


def test_scales_of_rows_and_groups_in_bf16(problems):
    make("nvfp4")(alpha=torch.ones(24, 2, dtype=torch.bfloat16)[:, :1])
    assert problems[0]["row_scales"]
    case = make("groupwise")
    case(b_scale=case.arguments["b_scale"].bfloat16())
    assert problems[1]["b_scale_row_stride"] == 4


def forms_of(rows, groups):
    """Scales as (tensor, whether rows are contiguous, the strides to the next row and group)."""
    for padding in (0, 3):
        by_row = torch.ones(rows, groups + padding)[:, :groups]
        by_group = torch.ones(groups, rows + padding)[:, :rows]
        yield from ((each, False, by_row.stride()) for each in (by_row, by_row.T))
        yield from ((each, True, by_group.T.stride()) for each in (by_group, by_group.T))


@pytest.mark.parametrize("mode", [None, "MN"])
@pytest.mark.parametrize(("m", "n"), [(3, 256), (4, 256), (5, 256), (3, 512), (4, 512)])
def test_trtllm_scales_are_read_as_stored_or_refused(problems, m, n, mode):
    a, b = (torch.zeros(rows, 512).to(E4M3) for rows in (m, n))
    for a_form, b_form in itertools.product(forms_of(m, 4), forms_of(n // 128, 4)):
        (a_scale, a_by_group, a_strides), (b_scale, b_by_group, b_strides) = a_form, b_form
        if (not a_by_group and m == 4) or (b_by_group and n == 512):
            continue  # No shape or stride differs from those of a right form.
        a_is_view, b_is_view = a_scale.stride(0) == 1, b_scale.stride(0) == 1
        unclear = not a_is_view and (m == 4 or (n == 512 and not b_is_view)) and mode is None
        if a_by_group and not b_by_group and not unclear:
            gemm_fp8_nt_groupwise(a, b, a_scale, b_scale, mode, backend="trtllm")
            read = [problems[-1][f"{x}_scale_{y}_stride"] for x in "ab" for y in ("row", "k")]
            assert read == [*a_strides, *b_strides]
        else:
            with pytest.raises(ValueError, match=r"^[ab]_scale .*trtllm"):
                gemm_fp8_nt_groupwise(a, b, a_scale, b_scale, mode, backend="trtllm")


@st.composite
def views(draw, memory):
    dtype = draw(st.sampled_from([torch.uint8, torch.bfloat16, torch.float32]))
    axes = draw(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 14)), max_size=3))
    shape, strides = [size for size, _ in axes], [stride for _, stride in axes]
    return memory.view(dtype).as_strided(shape, strides, draw(st.integers(0, 12)))


MEMORY = torch.zeros(1024, dtype=torch.uint8)


def bytes_of(view):
    elements = torch.arange(1024).as_strided(view.shape, view.stride(), view.storage_offset())
    return {
        view.itemsize * e + i for e in elements.flatten().tolist() for i in range(view.itemsize)
    }


@settings(max_examples=600)
@given(views(MEMORY), views(MEMORY))
def test_overlap_is_exact(checks, out, other):
    if bytes_of(out) & bytes_of(other):
        with pytest.raises(ValueError, match="out must not overlap input"):
            checks.require_disjoint(out, other)
    else:
        checks.require_disjoint(out, other)


def test_an_output_beside_its_input(problems):
    buffer = torch.zeros(24, 768, dtype=torch.bfloat16)
    make("bf16_fp4")(a=buffer[:, :512], out=buffer[:, 512:])
    assert len(problems) == 1


def test_a_later_call_of_the_same_kind_brings_its_own_addresses(checks):
    def call():
        a, b, a_scale, b_scale = (torch.zeros(n, 64, dtype=torch.uint8) for n in (4, 8, 8, 8))
        bias, out = (torch.zeros(size, dtype=torch.bfloat16) for size in ((8,), (4, 8)))
        inputs = a[:, :32], b[:, :32], a_scale.flatten(), b_scale.flatten(), torch.ones(1), bias
        return Call("matmul nvfp4", out, *inputs)

    first, later = call(), call()

    def addresses(**changes):
        return checks.get_addresses()(*first.with_names(), *later._replace(**changes).with_names())

    assert list(addresses()) == [each.data_ptr() for each in later[1:8]]
    with pytest.raises(ValueError, match="out must not overlap bias"):
        addresses(bias=later.out[2])

    a = later.a
    misaligned = a.as_strided(a.shape, a.stride(), 8)
    for other in (misaligned, a[:3], a.contiguous(), a.view(E4M3), a[..., None], None, 1.0):
        assert addresses(a=other) is None
    assert addresses(alpha=1.0) is None
