"""What `import flashinfer` and `python -m flashinfer` give, with and without FlashInfer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flashinfer_gemm

CHECKOUT = Path(__file__).parents[2]

# An editable install of FlashInfer is found by such a finder, which comes after the path.
FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path, target=None):
        return None if path else importlib.machinery.PathFinder.find_spec(name, [{folder!r}])
sys.meta_path.append(Finder)
"""

THEIRS = """
import sys, flashinfer.gemm
assert "flashinfer_gemm" not in sys.modules
print(flashinfer.OWNER, flashinfer.gemm.OWNER)
"""

OURS = """
from flashinfer.jit import MissingJITCacheError
import flashinfer.autotuner, flashinfer.fp4_quantization, flashinfer.quantization.fp8_quantization
import flashinfer.gemm, flashinfer.tllm_enums, flashinfer.trtllm_low_latency_gemm, flashinfer.utils
import flashinfer.grouped_mm, flashinfer.runtime.custom_op, flashinfer_gemm, sys
names = [name for name in sys.modules if name.partition(".")[0] == "flashinfer"]
ours = [sys.modules[name] for name in names if name != "flashinfer.alias"]
assert all(sys.modules[each.__name__] is each for each in ours)
assert all(each.__name__.partition(".")[0] == "flashinfer_gemm" for each in ours)
assert MissingJITCacheError is flashinfer_gemm.jit.MissingJITCacheError
assert callable(flashinfer.runtime.custom_op)
assert not any("integrations" in name for name in sys.modules)
print(flashinfer is flashinfer_gemm)
"""


@pytest.fixture(params=["wheel", "checkout"])
def ours(request, tmp_path):
    """The folders on the path that hold this package."""
    if request.param == "checkout":
        return [CHECKOUT]
    (tmp_path / "site/flashinfer/__pycache__").mkdir(parents=True)  # What an uninstall can leave.
    shutil.copyfile(CHECKOUT / "flashinfer/alias.py", tmp_path / "site/flashinfer.py")
    return [tmp_path / "site", CHECKOUT]


@pytest.fixture
def theirs(tmp_path):
    package = tmp_path / "theirs/flashinfer"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from .gemm import OWNER")
    (package / "gemm.py").write_text("OWNER = 'theirs'")
    (package / "__main__.py").write_text("import sys; print('their', *sys.argv[1:])")
    return package.parent


@pytest.fixture
def python(tmp_path):
    def run(folders, *arguments):
        path = os.pathsep.join(map(os.path.abspath, [*folders, *sys.path]))
        result = subprocess.run(
            [sys.executable, "-B", *arguments],
            env={**os.environ, "PYTHONPATH": path},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


def test_flashinfer_wins_from_anywhere_on_the_path(python, ours, theirs):
    for folders in ([*ours, theirs], [theirs, *ours]):
        assert python(folders, "-c", THEIRS) == "theirs theirs"
        assert python(folders, "-m", "flashinfer", "command") == "their command"


without_flashinfer = pytest.mark.skipif(
    any(Path(entry, "flashinfer/aot.py").exists() for entry in sys.path),
    reason="FlashInfer is installed",
)


@without_flashinfer
def test_an_editable_flashinfer_wins(python, ours, theirs):
    assert python(ours, "-c", FINDER.format(folder=str(theirs)) + THEIRS) == "theirs theirs"


@without_flashinfer
def test_without_flashinfer_both_names_give_the_same_modules(python, ours):
    assert python(ours, "-c", OURS) == "True"
    assert python(ours, "-m", "flashinfer", "--version") == flashinfer_gemm.__version__
