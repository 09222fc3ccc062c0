"""Asks nvcc for the steps of a command.

`nvcc --dryrun` knows each toolkit's internal options, so none are written out here.
"""

from __future__ import annotations

import argparse
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuda_rules.tools import steps
from cuda_rules.tools.steps import HOST_COMPILER, SCRATCH, Compilers, Step

FRONT_ENDS = ("cicc", "cudafe++")

# nvcc plans for a source of this name, and names its intermediate files after it.
STEM = "source"
MODULE_ID = f"{STEM}.module_id"

# nvcc splits options at commas and hands them to a shell, which only such words survive.
_PLAIN_WORD = re.compile(r"[\w+=./:-]+", re.ASCII)


def source_parser() -> argparse.ArgumentParser:
    """Returns the options of an action that reads a source."""
    options = steps.parser()
    options.add_argument("--source", required=True)
    options.add_argument("--id", required=True, help="names the source in symbols")
    options.add_argument("--image", action="append", default=[], help="such as sm_90a, in order")
    options.add_argument("--nvcc-flag", action="append", default=[])
    options.add_argument("--cc-flag", action="append", default=[])
    options.add_argument("--preprocessor-flag", action="append", default=[])
    options.add_argument("--toolkit-include", action="append", default=[])
    options.add_argument(
        "--arch-define", nargs=2, action="append", default=[], metavar=("ARCH", "MACRO")
    )
    return options


def arch_of(image: str) -> str:
    """`90a` for `sm_90a`."""
    return image.partition("_")[2]


def gencodes(images: Iterable[str]) -> list[str]:
    """Spells out images such as `sm_90a`, since `-arch=sm_90a` would add conditional PTX."""
    return [f"-gencode=arch=compute_{arch_of(image)},code={image}" for image in images]


def dry_run(
    compilers: Compilers, arguments: Sequence[str], cc_flags: Sequence[str], toolkit: Sequence[str]
) -> list[Step]:
    """Returns the steps of an nvcc command.

    `cc_flags` reach the host compiler exactly as they are, and `toolkit` holds the folders of the
    toolkit's headers.
    """
    stand_ins = {
        f"-D__option_{index}": flag
        for index, flag in enumerate(cc_flags)
        if not _PLAIN_WORD.fullmatch(flag)
    }
    spelled = {flag: stand_in for stand_in, flag in stand_ins.items()}
    command = [
        "nvcc",
        "--dryrun",
        "--dont-use-profile",
        f"--libdevice-directory={compilers.libdevice}",
        f"--compiler-bindir={compilers.cc}",
        "--keep",
        f"--keep-dir={SCRATCH}",
        *(f"--compiler-options={spelled.get(flag, flag)}" for flag in cc_flags),
        *arguments,
    ]
    result = compilers.attempt(command)
    lines = result.stderr.decode().splitlines(keepends=True)
    sys.stderr.writelines(line for line in lines if not line.startswith("#$ "))
    if result.returncode:
        sys.exit(result.stdout.decode() or result.returncode)

    # As in nvcc's own profile. Errors at a system header's macro, such as __global__, are hidden.
    includes = [("-isystem" if each.endswith("/cccl") else "-I") + each for each in toolkit]
    found = []
    for program, *words in (shlex.split(line[3:]) for line in lines if line.startswith("#$ ")):
        if Path(program).name == Path(compilers.cc).name:
            words = [stand_ins.get(word, word) for word in words]
            found.append([HOST_COMPILER, *words, *includes])
        elif "=" not in program and program != "rm":  # Those set variables or tidy up.
            found.append([Path(program).name, *words])
    return found


def plan(
    compilers: Compilers, options: argparse.Namespace, cc_flags: Sequence[str], *arguments: str
) -> list[Step]:
    """Returns the steps with which nvcc would compile the source to an object."""
    planned, here = f"{SCRATCH}/{STEM}.cu", "-D__preprocessor_flags"
    compilers.file(f"{STEM}.cu").touch()
    command = [*options.nvcc_flag, *gencodes(options.image), *arguments, "--compile", planned]
    command.append(f"--output-file={SCRATCH}/{STEM}.o")
    found = dry_run(compilers, command, [here, *cc_flags], options.toolkit_include)

    result = []
    for original in found:
        step = [w.replace(planned, options.source) if w.endswith(planned) else w for w in original]
        if step[0] == HOST_COMPILER:
            at = step.index(here)
            step[at : at + 1] = options.preprocessor_flag if "-E" in step else []
            if "-E" in step:
                arch = arch_read_from(found, original)
                step += [f"-D{macro}" for each, macro in options.arch_define if each == arch]
            else:
                step.append(f"-frandom-seed={options.id}")
        elif step[0] in FRONT_ENDS:
            # By default the names in an anonymous namespace hash the source's absolute path and, if
            # the source defines nothing external, a process id. The caller writes MODULE_ID.
            step = steps.with_value(step, "--orig_src_path_name", options.source)
            step = [word for word in step if word != "--gen_module_id_file"]
        result.append(step)
    return result


def arch_read_from(found: Sequence[Step], preprocess: Step) -> str | None:
    """Returns the architecture for which a step preprocesses, or None if it is for the host."""
    (reader,) = (s for s in found if s[0] in FRONT_ENDS and steps.value(preprocess, "-o") in s)
    return arch_of(steps.value(reader, "-arch")) if reader[0] == "cicc" else None


def module_id(options: argparse.Namespace) -> str:
    return f"_{options.id}"
