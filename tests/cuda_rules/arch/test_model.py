import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuda_rules import arch
from cuda_rules.arch import Arch, ArchError, Gpu, Image, Toolkit

CU130 = Toolkit(13, 0)


def planned(text, toolkit=CU130, **kernel):
    return {str(image) for image in arch.plan(arch.parse_list(text, toolkit), toolkit, **kernel)}


@pytest.mark.parametrize(
    ("text", "images"),
    [
        ("8.0 9.0a 10.0", "sm_80 sm_90a sm_100 compute_100"),
        ("12.0 8.0 10.0 9.0", "sm_80 sm_90 sm_100 sm_120 compute_120"),
        ("9.0a", "sm_90a compute_90"),
        ("8.9 9.0a 12.0f 12.1a", "sm_89 sm_90a sm_120f sm_121a compute_89"),
        ("8.0;9.0a+PTX", "sm_80 sm_90a compute_90"),
        ("sm_80, sm_90a, compute_80", "sm_80 sm_90a compute_80"),
        ("10.0 10.0f", "sm_100f compute_100"),
        ("90-virtual", "compute_90"),
    ],
)
def test_portable_kernel(text, images):
    assert planned(text) == set(images.split())


@pytest.mark.parametrize(
    ("text", "toolkit", "kernel", "images"),
    [
        ("7.5+PTX 8.9 9.0a", "13.0", {"min_arch": "8.0"}, "sm_89 sm_90a compute_89"),
        ("7.5", "13.0", {"min_arch": "8.0"}, ""),
        ("10.3a 12.1a", "13.0", {"archs": ["10.0f", "11.0f", "12.0f"]}, "sm_100f sm_120f"),
        ("10.0a 12.0a", "12.8", {"archs": ["10.0f", "10.3a", "11.0f"]}, "sm_100a"),
        ("10.1a", "12.9", {"archs": ["10.0f", "11.0f"]}, "sm_101f"),
        ("9.0", "13.0", {"archs": ["9.0a"]}, "sm_90a"),
    ],
)
def test_kernel_with_needs(text, toolkit, kernel, images):
    assert planned(text, Toolkit.parse(toolkit), **kernel) == set(images.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("8.0 compute_90a", r"'compute_90a'.*never embedded.*'9\.0a 9\.0\+PTX'"),
        ("120f-virtual", r"'120f-virtual'.*never embedded"),
        ("7.0", r"'7\.0'.*CUDA 12\.6 to 12\.9"),
        ("10.7a", r"'10\.7a'.*CUDA 13\.4"),
        ("10.1a", r"'10\.1a'.*calls this GPU 11\.0a"),
        ("8.0a", r"'8\.0a'.*use 8\.0$"),
        ("9.0f", r"'9\.0f'.*use 9\.0 or 9\.0a"),
        ("9.0z", r"'9\.0z'.*not an architecture"),
        ("9.5", r"'9\.5'.*no such GPU"),
        ("native", "'native'.*machine that builds.*nvidia-smi"),
        ("8.0 Auto", "'Auto'.*machine that builds"),
        ("Volta", r"'Volta'.*CUDA 12\.6 to 12\.9"),
        ("Maxwell+Tegra", "'Maxwell.Tegra'.*before Volta"),
        ("Hopper+Tegra", "'Hopper.Tegra'.*not an architecture"),
        (" ;, ", "empty"),
    ],
)
def test_refusal_names_the_entry_and_the_fix(text, message):
    with pytest.raises(ArchError, match=message):
        arch.parse_list(text, CU130)


@pytest.mark.parametrize(
    ("image", "gpus"),
    [
        ("sm_80", "8.0 8.6 8.8 8.9"),
        ("sm_87", "8.7"),
        ("sm_90a", "9.0"),
        ("sm_100", "10.0 10.3 10.7"),
        ("sm_100f", "10.0 10.3 10.7"),
        ("sm_103f", "10.3 10.7"),
        ("sm_120a", "12.0"),
        ("sm_120f", "12.0 12.1"),
        ("compute_103", "10.3 10.7 11.0 12.0 12.1"),
    ],
)
def test_runs_on(image, gpus):
    served = [str(gpu) for gpu in arch.GPUS if arch.runs_on(Image.parse(image), gpu)]
    assert served == gpus.split()


@pytest.mark.parametrize(
    ("name", "toolkit", "numbers"),
    [
        ("Turing;Ampere", "13.0", "7.5+PTX 8.0 8.6+PTX"),
        ("ADA, hopper", "13.0", "8.9+PTX 9.0+PTX"),
        ("Ampere + Tegra", "13.0", "8.7"),
        ("Ampere+Tegra+PTX", "13.0", "8.7+PTX"),
        ("Volta Volta+Tegra", "12.9", "7.0+PTX 7.2"),
        ("Blackwell+PTX", "13.0", "10.0 10.3 12.0 12.1+PTX"),
        ("Blackwell", "12.8", "10.0 12.0+PTX"),
        ("Blackwell+Tegra", "13.0", "11.0"),
        ("Blackwell+Tegra", "12.9", "10.1"),
        ("Common", "12.8", "8.0 8.6 8.9 9.0 9.0a 10.0 10.0a 10.1a 12.0 12.0a"),
        ("All", "13.0", "7.5 8.0 8.6 8.7 8.8 8.9 9.0 10.0 10.3 11.0 12.0+PTX 12.1"),
        ("all-major 9.0a", "13.0", "7.5 8.0 9.0 9.0a 10.0 11.0 12.0+PTX"),
    ],
)
def test_a_name_stands_for_the_members_that_the_toolkit_has(name, toolkit, numbers):
    toolkit = Toolkit.parse(toolkit)
    assert arch.parse_list(name, toolkit) == arch.parse_list(numbers, toolkit)


def test_flashinfer_reading_of_bare_numbers():
    def read(toolkit):
        listed = arch.parse_list("8.9 9.0 10.0 12.0", Toolkit.parse(toolkit), specialise=True)
        return [str(image.arch) for image in listed]

    assert read("13.0") == ["8.9", "9.0a", "10.0a", "12.0f"]
    assert read("12.8") == ["8.9", "9.0a", "10.0a", "12.0a"]


@st.composite
def lists(draw):
    """A toolkit, some of its targets, and those targets typed carelessly."""
    toolkit = draw(st.sampled_from(arch.TOOLKITS))
    archs = draw(st.lists(st.sampled_from(arch.targets(toolkit)), min_size=1, max_size=8))
    text = ""
    for each in draw(st.permutations(archs + archs[:1])):
        form = draw(st.sampled_from(["{0}", "{1}", "sm_{1}", "sm{1}", "{1}-real", "'{0}'"]))
        case = draw(st.sampled_from([str.lower, str.upper]))
        text += case(form.format(each, each.number)) + draw(st.sampled_from([" ", ", ", ";", "\n"]))
    return toolkit, archs, text


@given(lists())
def test_spelling_and_order_do_not_matter(case):
    toolkit, archs, text = case
    assert arch.parse_list(text, toolkit) == arch.parse_list(" ".join(map(str, archs)), toolkit)


@given(lists())
def test_portable_kernel_serves_every_listed_and_every_future_gpu(case):
    toolkit, archs, text = case
    images = arch.plan(arch.parse_list(text, toolkit), toolkit)
    assert [image.arch.kind for image in images if image.code == "ptx"] == [""]
    assert all(arch.best_image(images, each.gpu).code == "cubin" for each in archs)
    assert arch.best_image(images, Gpu(99, 0))
    twins = [image.arch.gpu for image in images if image.code == "cubin" and image.arch.kind != "a"]
    assert len(twins) == len(set(twins))


@given(st.text())
def test_any_text_is_read_or_refused(text):
    try:
        assert arch.parse_list(text, CU130)
    except ArchError as error:
        assert "architecture" in str(error)  # noqa: PT017


def test_order_is_numeric():
    assert max(map(Arch.parse, ["9.0a", "10.0", "8.9"])) == Arch(10, 0)
