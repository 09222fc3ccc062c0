"""Extensions, imported from their wheels. No kernel is launched."""

import os
import sys
import zipfile
from importlib import metadata

import pytest

from cuda_rules.audit import library
from cuda_rules.audit.__main__ import main as audit
from tests import tools

BUILT = {path.name: path for path in tools.paths("BUILT")}
LINUX = "manylinux_2_28_x86_64.whl"

REFUSAL = """
def refusal(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).splitlines()[0]}"
"""


@pytest.fixture
def python(tmp_path):
    """Runs code where some wheels are installed beside NVIDIA's runtime."""

    def run(code, *wheels):
        for name in wheels:
            with zipfile.ZipFile(BUILT[name]) as wheel:
                wheel.extractall(tmp_path)
        runtime = tmp_path / "nvidia/cu13/lib/libcudart.so.13"
        runtime.parent.mkdir(parents=True)
        runtime.symlink_to(tools.path("CUDART"))
        environment = {"PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
        return tools.run(sys.executable, "-c", REFUSAL + code, env=environment).splitlines()

    return run


def requirements(site, name):
    return next(iter(metadata.distributions(name=name, path=[str(site)]))).requires


def test_extensions_find_the_runtime_and_raise_in_python(python, tmp_path):
    code = """
from plain import with_c_api, with_nanobind, with_pybind11
print(with_c_api.major(), with_nanobind.major(), with_pybind11.major())
print(refusal(with_nanobind.refuse), refusal(with_pybind11.refuse))
"""
    assert python(code, f"plain-1-cp312-cp312-{LINUX}") == [
        "13 13 13",
        "ValueError: not this ValueError: not this",
    ]
    assert requirements(tmp_path, "plain") == ["nvidia-cuda-runtime==13.*"]


def test_the_loader_imports_an_extension_from_its_part(python):
    code = "from limited import providers; print(providers.load('with_c_api', (12, 0)).major())"
    wheels = ["limited-1-py3-none-any.whl", f"limited_sm90-1-cp312-abi3-{LINUX}"]
    assert python(code, *wheels) == ["13"]


def test_pytorch(python, tmp_path):
    # The pinned PyTorch is built for the CPU, so empty libraries stand in for its CUDA ones.
    absent = [str(tools.path(each)) for each in ("C10_CUDA", "TORCH_CUDA", "CUDART")]
    code = f"""
import ctypes, torch
list(map(ctypes.CDLL, {absent}))
from on_torch import with_torch
for scale in (with_torch.scale, torch.ops.with_torch.scale):
    print(scale(torch.ones(2)).tolist(), refusal(scale, torch.ones(2, 2)))
"""
    printed = python(code, f"on_torch-1+torch2.13-cp312-cp312-{LINUX}")
    assert printed == ["[13.0, 13.0] RuntimeError: x must be a vector"] * 2
    assert requirements(tmp_path, "on-torch") == ["torch==2.13.*"]


def test_a_missing_function_is_refused_whatever_libraries_are_allowed(capsys):
    options = ["--strict", "--quiet", "--allow-library=libc10.so"]
    assert audit([str(BUILT["with_typo.so"]), *options]) == 1
    assert "no library that it needs defines typo()\n  To fix:" in capsys.readouterr().err


def test_a_c_function_and_cub_need_no_attribute():
    assert library.read(BUILT["with_cub.so"], "with_cub.so").exports == ["sum"]
