"""What `pip install .` puts into an environment, built by way of an sdist."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from hatchling import build
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]

PROGRAM = """
import sys
sys.modules["cuda_rules"] = None
import flashinfer, flashinfer_gemm
from flashinfer_gemm.jit import spec
assert flashinfer is flashinfer_gemm
assert spec.modules()["gemm_sm90"].is_written_for(flashinfer.arch.Gpu(9, 0))
assert all((each.root / name).is_file() for each in spec.modules().values() for name in each.files)
print(flashinfer_gemm.__file__)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distribution")
    # Under Bazel the checkout is made of links, which an sdist would keep.
    for name in ("csrc", "cuda_rules", "flashinfer"):
        shutil.copytree(CHECKOUT / name, folder / "source" / name)
    for name in ("LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, folder / "source")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "source")
        sdist = build.build_sdist(folder)
        with tarfile.open(folder / sdist) as archive:
            archive.extractall(folder, filter="data")
        patch.chdir(folder / sdist.removesuffix(".tar.gz"))
        with zipfile.ZipFile(folder / build.build_wheel(folder)) as archive:
            archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def distribution(site):
    return PathDistribution(next(site.glob("*.dist-info")))


def test_it_takes_no_name_that_flashinfer_or_anybody_else_has(site, distribution):
    assert {path.name for path in site.iterdir()} == {
        "flashinfer.py",
        "flashinfer_gemm",
        f"flashinfer_gemm-{distribution.version}.dist-info",
    }
    assert [(each.group, each.name) for each in distribution.entry_points] == [
        ("console_scripts", "flashinfer-gemm"),
        ("vllm.general_plugins", "flashinfer_gemm"),
    ]


def test_each_entry_point_names_a_function(distribution):
    assert all(callable(each.load()) for each in distribution.entry_points)


@pytest.mark.parametrize(("name", "pin"), [("apache-tvm-ffi", "0.1.11"), ("torch", "2.15.0")])
def test_it_allows_what_serving_engines_pin(distribution, name, pin):
    (requirement,) = (each for each in map(Requirement, distribution.requires) if each.name == name)
    assert pin in requirement.specifier


def test_it_works_without_the_checkout(site):
    others = [entry for entry in sys.path if not Path(entry, "flashinfer").is_dir()]
    if not any(Path(entry, "torch").is_dir() for entry in others):
        pytest.skip("FlashInfer is installed")
    path = os.pathsep.join(map(os.path.abspath, [site, *others]))
    result = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        env={**os.environ, "PYTHONPATH": path},
        cwd=site.parent,
        capture_output=True,
        text=True,
    )
    assert result.stdout.startswith(str(site)), result.stderr
