"""Asks nvcc which programs it would run, and runs some of them.

`nvcc --dryrun` knows each toolkit's internal options, so none are written out here. The steps run
without a shell and with relative paths only, which keeps their outputs the same in every folder.
"""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Step = list[str]


def parser() -> argparse.ArgumentParser:
    """Returns the options that all actions take."""
    options = argparse.ArgumentParser()
    options.add_argument("--nvcc", type=Path, required=True)
    options.add_argument("--cicc", type=Path, required=True)
    options.add_argument("--cc", required=True, help="the host compiler")
    options.add_argument("--cc-flag", action="append", default=[])
    options.add_argument("--nvcc-flag", action="append", default=[])
    options.add_argument("--preload", default="", help="a library to load into the compilers")
    return options


def gencodes(images: Iterable[str]) -> list[str]:
    """Spells out images such as `sm_90a`, since `-arch=sm_90a` would add conditional PTX."""
    return [f"-gencode=arch=compute_{image.partition('_')[2]},code={image}" for image in images]


def fatbin_symbol(unit_id: str) -> str:
    """The symbol through which a host object finds its separately built fatbin."""
    return f"__cuda_fatbin_{unit_id}"


class Nvcc:
    """One toolkit and host compiler, working in one scratch folder."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self._libdevice = options.cicc.parents[1] / "libdevice"
        self._environment = {
            # Huge pages for glibc's allocator; the preloaded library sees to the others.
            "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={16 << 20}",
            "LD_PRELOAD": options.preload,
            "NVVMIR_LIBRARY_DIR": str(self._libdevice),
            "PATH": str(options.nvcc.parent),
            "PWD": "/proc/self/cwd",  # What debug information gives as the build's folder.
            "TMPDIR": str(scratch),
        }

    def steps(self, *arguments: str | Path) -> list[Step]:
        """Returns the commands that nvcc would run."""
        command = [
            self.options.nvcc,
            "--dryrun",
            "--dont-use-profile",
            f"--libdevice-directory={self._libdevice}",
            f"--compiler-bindir={self.options.cc}",
            "--compiler-options=-fsigned-char",
            "--keep",
            f"--keep-dir={self.scratch}",
            *self.options.nvcc_flag,
            *arguments,
        ]
        result = subprocess.run(
            command, env=self._environment, text=True, capture_output=True, check=False
        )
        lines = result.stderr.splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith("#$ "))
        if result.returncode:
            sys.exit(result.stdout or result.returncode)
        steps = [shlex.split(line[3:]) for line in lines if line.startswith("#$ ")]
        # The others set variables or tidy up.
        return [step for step in steps if "=" not in step[0] and step[0] != "rm"]

    def run(self, step: Step) -> None:
        """Runs a step; a failure ends the action with the step's own message."""
        name = program(step)
        if name == program([self.options.cc]):
            command = [self.options.cc, *self.options.cc_flag, *step[1:]]
        else:
            path = self.options.cicc if name == "cicc" else self.options.nvcc.with_name(name)
            command = [path, *step[1:]]
        if status := subprocess.run(command, env=self._environment, check=False).returncode:
            sys.exit(status if status > 0 else f"{name} was killed by signal {-status}")

    def write(self, name: str, text: str) -> str:
        (self.scratch / name).write_text(text)
        return str(self.scratch / name)


@contextmanager
def working_beside(output: str, options: argparse.Namespace) -> Iterator[Nvcc]:
    """Yields an `Nvcc` whose scratch folder has a fixed name, since such names reach outputs."""
    scratch = Path(output + ".tmp")
    scratch.mkdir(exist_ok=True)
    try:
        yield Nvcc(options, scratch)
    finally:
        shutil.rmtree(scratch)


def program(step: Step) -> str:
    return Path(step[0]).name


def find(steps: Sequence[Step], name: str) -> Step:
    """Returns the one step that runs a program."""
    (step,) = (step for step in steps if program(step) == name)
    return step


def value(step: Step, option: str) -> str:
    return step[step.index(option) + 1]


def replace(step: Step, option: str, new_value: str) -> None:
    step[step.index(option) + 1] = new_value
