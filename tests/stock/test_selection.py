import pytest

from cuda_rules.arch import ArchError, Toolkit
from stock import selection
from stock.upstream import StockError, pinned_versions

KNOWN = ["norm", "rope", "batch_decode_f16", "batch_decode_bf16", "batch_prefill_f16"]
CUDA = Toolkit(13, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ", KNOWN),
        ("norm rope", ["norm", "rope"]),
        ("'norm', \"rope\";\n", ["norm", "rope"]),
        ("batch_*_f16", ["batch_decode_f16", "batch_prefill_f16"]),
        ("-batch_*", ["norm", "rope"]),
        ("-*_bf16 batch_decode_*", ["batch_decode_f16"]),
    ],
)
def test_modules(text, expected):
    assert selection.modules(text, KNOWN) == set(expected)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("norm rop", "'rop'; similar names are rope"),
        ("nrom", "similar names are norm"),
        ("-batch_decode", "similar names are batch_decode_f16, batch_decode_bf16"),
        ("moe_utils", r"gen_moe_utils_module\(\) cannot run offline"),
    ],
)
def test_a_pattern_that_matches_nothing_is_refused(text, hint):
    with pytest.raises(StockError, match=hint):
        selection.modules(text, KNOWN, ["gen_moe_utils_module()"])


def test_architectures_mean_what_they_mean_to_flashinfer():
    parsed = selection.architectures("12.0;9.0, sm_80 9.0a", CUDA)
    assert list(map(str, parsed)) == ["8.0", "9.0a", "12.0f"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("8.0+PTX", "hold no PTX"), ("12.0a 12.0f", "same GPU"), ("10.7", "cannot compile it")],
)
def test_refused_architectures(text, message):
    with pytest.raises((StockError, ArchError), match=message):
        selection.architectures(text, CUDA)


def test_version():
    pinned = pinned_versions()
    assert selection.version("", pinned) == pinned[-1]
    assert selection.version(" v0.7.8.post1", pinned) == "0.7.8.post1"
    with pytest.raises(StockError, match=r"0\.1 is not pinned; use .*0\.7\.8\.post1"):
        selection.version("0.1", pinned)
