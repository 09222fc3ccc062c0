"""Lints and type-checks the checkout with the pinned tools. With --fix, also rewrites files."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path


def _files(*patterns: str) -> list[str]:
    command = [
        "git",
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--",
        *patterns,
    ]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\0")
    return [name for name in names if Path(name).is_file()]


def _typed(python: list[str]) -> list[str]:
    """Lists the files for mypy, which sees the package through a link that has its import name."""
    link = Path(".cache/typing/flashinfer_gemm")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to("../../flashinfer")
    names = (name for name in python if not name.startswith(("tests/", "flashinfer_gemm.py")))
    return [re.sub("^flashinfer/", f"{link}/", name) for name in names]


def _commands(site: Path, fix: bool) -> dict[str, Sequence[str | Path]]:
    python = _files("*.py", "bazelw")
    ruff, buildifier = site / "bin/ruff", site.parent / "bin/buildifier"
    starlark = ["-mode=fix", "-lint=fix"] if fix else ["-mode=check", "-lint=warn"]
    return {
        "ruff check": [ruff, "check", *(["--fix"] if fix else []), *python],
        "ruff format": [ruff, "format", *([] if fix else ["--check"]), *python],
        "mypy": [sys.executable, "-m", "mypy", *_typed(python)],
        "buildifier": [buildifier, *starlark, *_files("*.bzl", "*.bazel", "*.BUILD")],
        "clang-format": [
            site / "clang_format/data/bin/clang-format",
            *(["-i"] if fix else ["--dry-run", "--Werror"]),
            *_files("*.cu", "*.cuh", "*.cc", "*.h"),
        ],
        "actionlint": [
            site.parent / "bin/actionlint",
            "-shellcheck=",
            "-pyflakes=",
            *_files(".github/workflows/*"),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true")
    fix = parser.parse_args().fix
    mypy = find_spec("mypy")
    assert mypy and mypy.origin  # noqa: PT018
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    os.chdir(os.environ["BUILD_WORKSPACE_DIRECTORY"])

    failed = []
    for name, command in _commands(Path(mypy.origin).parents[1], fix).items():
        print(f"== {name}", flush=True)
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
