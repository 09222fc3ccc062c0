import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path("pyproject.toml").resolve().parent


class Clone:
    """A copy of the checkout with its own home folder and output base."""

    def __init__(self, folder):
        self.root = folder / "checkout"
        self.workspace = self.root
        self.output_base = folder / "output"
        shutil.copytree(
            CHECKOUT, self.root, ignore=shutil.ignore_patterns("bazel-*", ".*", "user.bazelrc")
        )
        for rc in [*CHECKOUT.glob(".bazel[ri]*"), *CHECKOUT.glob("examples/*/.bazelrc")]:
            shutil.copy(rc, self.root / rc.relative_to(CHECKOUT))
        (folder / "home").mkdir()
        self.environment = {
            "FLASHINFER_BAZEL_RULES": os.environ.get("FLASHINFER_BAZEL_RULES", ""),
            "HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).resolve().parent}:/usr/bin:/bin",
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        }

    def start(self, *arguments):
        return subprocess.Popen(
            [self.root / "bazelw", f"--output_base={self.output_base}", *arguments],
            cwd=self.workspace,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def bazel(self, *arguments, status=0):
        process = self.start(*arguments)
        output = process.communicate()[0]
        assert process.returncode == status, output
        return output


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clones = []

    def make(name):
        clones.append(Clone(tmp_path_factory.mktemp(name)))
        return clones[-1]

    yield make
    for each in clones:
        each.bazel("clean", "--expunge")
