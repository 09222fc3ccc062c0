"""The template, built as its manual says: by pip, with no Bazel installed."""

import os
import shutil
import sys
import tarfile
import zipfile
from email import message_from_bytes
from importlib.util import find_spec
from pathlib import Path

import pytest

from cuda_rules.audit import library
from tests import tools

CHECKOUT = Path("pyproject.toml").resolve().parent
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python where the backend and the audit are installed, and the checkout is not."""
    site = tmp_path_factory.mktemp("site")
    pip, cramjam = (Path(find_spec(name).origin).parents[1] for name in ("hatchling", "cramjam"))
    environment = {
        **{name: os.environ.get(name, "") for name in ("FLASHINFER_BAZEL_RULES", "XDG_CACHE_HOME")},
        "HOME": str(Path.home()),
        "PATH": f"{Path(sys.executable).resolve().parent}:/usr/bin:/bin",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": f"{site}:{pip}:{cramjam}",
    }

    def run(*arguments, cwd=site, **variables):
        return tools.run(sys.executable, *arguments, cwd=cwd, env=environment | variables)

    projects = [CHECKOUT / "bazel/backend", CHECKOUT / "cuda_rules"]
    run("-m", "pip", "install", *OFFLINE, f"--target={site}", *projects)
    return run


def test_wheel_from_the_templates_sdist(python, tmp_path):
    project = shutil.copytree(CHECKOUT / "examples/template", tmp_path / "my project")
    python("-c", "import cuda_wheel; cuda_wheel.build_sdist('..')", cwd=project)
    sdist = tmp_path / "my_ops-0.1.0.tar.gz"
    with tarfile.open(sdist) as archive:
        assert "my_ops-0.1.0/csrc/scale.cu" in archive.getnames()

    python("-m", "pip", "wheel", *OFFLINE, sdist, cwd=tmp_path, TORCH_CUDA_ARCH_LIST="8.6+PTX")
    path = tmp_path / "my_ops-0.1.0-py3-none-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(path) as wheel:
        assert b"def scale" in wheel.read("my_ops/__init__.py")
        fields = message_from_bytes(wheel.read("my_ops-0.1.0.dist-info/METADATA"))
        module = library.read(Path(wheel.extract("my_ops/_C.so", tmp_path)), "_C.so")
    assert (fields["Name"], fields.get_all("Requires-Dist")) == ("my-ops", ["torch>=2.10"])
    assert [sorted(map(str, each)) for each in module.sources] == [["compute_86", "sm_86"]]
    # What PyTorch keeps stable has C linkage.
    assert [name for name, found in module.undefined.items() if not found and "_Z" in name] == []
    assert "native" in python("bin/cuda-audit", path, "--require", "8.6", "12.0")
