"""Asks nvcc which programs it would run, and runs some of them.

`nvcc --dryrun` knows each toolkit's internal options, so none are written out here. The steps run
without a shell and with relative paths only, which keeps their outputs the same in every folder.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

Step = list[str]


def parser() -> argparse.ArgumentParser:
    """Returns the options that all three actions take."""
    options = argparse.ArgumentParser()
    options.add_argument("--nvcc", required=True)
    options.add_argument("--cicc", required=True)
    options.add_argument("--cc", required=True, help="the host compiler")
    options.add_argument("--cc-flag", action="append", default=[])
    options.add_argument("--nvcc-flag", action="append", default=[])
    options.add_argument("--id", required=True, help="names the source in symbols")
    return options


def fatbin_symbol(unit_id: str) -> str:
    """The symbol through which a host object finds its separately built fatbin."""
    return f"__cuda_fatbin_{unit_id}"


class Nvcc:
    """One toolkit and host compiler, working in one scratch folder."""

    def __init__(self, options: argparse.Namespace, scratch: str) -> None:
        self.options = options
        self.scratch = scratch
        self._bin = os.path.dirname(options.nvcc)
        self._libdevice = os.path.join(os.path.dirname(os.path.dirname(options.cicc)), "libdevice")
        self._environment = {"NVVMIR_LIBRARY_DIR": self._libdevice, "TMPDIR": scratch, "PATH": self._bin}

    def steps(self, source: str, gencodes: Sequence[str]) -> list[Step]:
        """Returns the commands with which nvcc would compile a source to an object."""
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
            *(f"--generate-code={gencode}" for gencode in gencodes),
            "--x=cu",
            "--compile",
            source,
        ]
        result = subprocess.run(command, env=self._environment, text=True, capture_output=True, check=False)
        lines = result.stderr.splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith("#$ "))
        if result.returncode:
            sys.exit(result.stdout or result.returncode)
        steps = [shlex.split(line[3:]) for line in lines if line.startswith("#$ ")]
        return [step for step in steps if "=" not in step[0]]  # The others set variables.

    def run(self, step: Step) -> None:
        """Runs a step; a failure ends the action with the step's own message."""
        name = program(step)
        if name == program([self.options.cc]):
            command = [self.options.cc, *self.options.cc_flag, *step[1:]]
        else:
            path = self.options.cicc if name == "cicc" else os.path.join(self._bin, name)
            command = [path, *step[1:]]
        if status := subprocess.run(command, env=self._environment, check=False).returncode:
            sys.exit(status if status > 0 else f"{name} was killed by signal {-status}")

    def write(self, name: str, text: str) -> str:
        path = os.path.join(self.scratch, name)
        with open(path, "w") as file:
            file.write(text)
        return path


@contextmanager
def working_beside(output: str, options: argparse.Namespace) -> Iterator[Nvcc]:
    """Yields an `Nvcc` whose scratch folder has a fixed name, since such names reach outputs."""
    scratch = output + ".tmp"
    os.makedirs(scratch, exist_ok=True)
    try:
        yield Nvcc(options, scratch)
    finally:
        shutil.rmtree(scratch)


def program(step: Step) -> str:
    return os.path.basename(step[0])


def find(steps: Sequence[Step], name: str) -> Step:
    """Returns the one step that runs a program."""
    (step,) = (step for step in steps if program(step) == name)
    return step


def value(step: Step, option: str) -> str:
    return step[step.index(option) + 1]


def replace(step: Step, option: str, new_value: str) -> None:
    step[step.index(option) + 1] = new_value
