"""The pinned programs and built files that Bazel hands to a test."""

import os
import re
import subprocess
from pathlib import Path

# Read at import, before any test changes folder.
_RUNFILES = Path.cwd()


def paths(variable):
    return [_RUNFILES / name for name in os.environ[variable].split()]


def path(variable):
    (only,) = paths(variable)
    return only


def run(*command, **options):
    """Returns what a program prints; if it fails, so does the test, with its messages."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def cuobjdump(*arguments):
    """Runs cuobjdump, which finds nvdisasm beside itself."""
    program = path("CUOBJDUMP")
    return run(program, *arguments, env={"PATH": str(program.parent)})


def images_by_cuobjdump(library):
    """Returns the images of all of a library's sources, as `sm_90a` and `compute_89`."""
    cubins = re.findall(r"\.(sm_\w+)\.cubin$", cuobjdump("--list-elf", library), re.MULTILINE)
    ptx = re.findall(r"^\.target sm_(\w+)", cuobjdump("--dump-ptx", library), re.MULTILINE)
    return {*cubins, *(f"compute_{number}" for number in ptx)}
