"""Runs steps: the commands into which nvcc breaks a compile.

A step runs without a shell and names files by relative paths only. Its own files are in SCRATCH,
under fixed names, since such names reach outputs. So it gives the same bytes in every folder.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Step = list[str]

# The first word of a step of the host compiler. That of any other is a program of the toolkit.
HOST_COMPILER = "cc"

SCRATCH = "_cuda_scratch"


def parser() -> argparse.ArgumentParser:
    """Returns the options that say where the compilers are."""
    options = argparse.ArgumentParser()
    options.add_argument("--nvcc", type=Path, required=True)
    options.add_argument("--cicc", type=Path, required=True)
    options.add_argument("--cc", help="the host compiler")
    return options


class Compilers:
    """One toolkit and one host compiler, working in one folder."""

    def __init__(self, options: argparse.Namespace, folder: Path, cc: str | None = None) -> None:
        self.nvcc: Path = options.nvcc
        self.cc: str = cc or options.cc
        self.libdevice: Path = options.cicc.parents[1] / "libdevice"
        self.folder = folder
        self._elsewhere = {HOST_COMPILER: self.cc, "cicc": options.cicc}
        self._environment = {
            "NVVMIR_LIBRARY_DIR": str(self.libdevice),
            "PATH": str(self.nvcc.parent),
            "PWD": "/proc/self/cwd",  # What debug information gives as the build's folder.
            "TMPDIR": SCRATCH,
        }

    def attempt(self, step: Step) -> subprocess.CompletedProcess[bytes]:
        """Runs a step, and returns what it printed."""
        program = self._elsewhere.get(step[0], self.nvcc.with_name(step[0]))
        return subprocess.run(
            [program, *step[1:]],
            cwd=self.folder,
            env=self._environment,
            capture_output=True,
            check=False,
        )

    def run(self, step: Step) -> bytes:
        """Runs a step and returns its output. A failure ends the action with the step's message."""
        result = self.attempt(step)
        sys.stderr.buffer.write(result.stderr)
        if result.returncode:
            stop(step, result.returncode)
        return result.stdout

    def file(self, name: str) -> Path:
        return self.folder / SCRATCH / name


def stop(step: Step, status: int) -> None:
    sys.exit(status if status > 0 else f"{step[0]} was killed by signal {-status}")


@contextmanager
def folder_beside(output: str) -> Iterator[Path]:
    """Yields a private folder that holds SCRATCH, and in which the action's paths are valid."""
    folder = Path(output + ".tmp").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    (folder / SCRATCH).mkdir(parents=True)
    for entry in os.scandir():
        (folder / entry.name).symlink_to(Path(entry.name).absolute())
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def value(step: Step, option: str) -> str:
    return step[step.index(option) + 1]


def with_value(step: Step, option: str, new_value: str) -> Step:
    at = step.index(option) + 1
    return [*step[:at], new_value, *step[at + 1 :]]


def with_relative_files(ptx: bytes, folder: Path) -> bytes:
    """Takes the working folder, and the files' times and sizes, out of PTX's line information."""
    prefix = rb"(?:%s|/proc/self/cwd)/" % re.escape(bytes(folder.resolve()))
    return re.sub(rb'(\.file\s+\d+ ")(?:%s)?(.*").*' % prefix, rb"\1\2", ptx)
