"""What the host and device compiles of a source must do alike, or their symbols would differ."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from cuda_rules.tools import nvcc

FRONT_ENDS = ("cicc", "cudafe++")

# We supply the id. nvcc passes the second for an aarch64 host even with -fsigned-char.
_DROPPED = ("--gen_module_id_file", "--unsigned_chars")


def parser() -> argparse.ArgumentParser:
    options = nvcc.parser()
    options.add_argument("--source", required=True)
    options.add_argument("--id", required=True, help="names the source in symbols")
    options.add_argument("--arch", action="append", required=True, help="such as 90a")
    options.add_argument("--arch-list", required=True, help="the value of __CUDA_ARCH_LIST__")
    options.add_argument("--preprocessor-flag", action="append", default=[])
    return options


def plan(compiler: nvcc.Nvcc, *arguments: str) -> list[nvcc.Step]:
    """Returns the steps with which nvcc would compile the source to an object."""
    options = compiler.options
    gencodes = nvcc.gencodes(f"sm_{arch}" for arch in options.arch)
    steps = compiler.steps(*gencodes, *arguments, "--x=cu", "--compile", options.source)
    macro = "-D__CUDA_ARCH_LIST__="
    return [
        [macro + options.arch_list if word.startswith(macro) else word for word in step]
        for step in steps
    ]


def run(compiler: nvcc.Nvcc, steps: Sequence[nvcc.Step], front_end: nvcc.Step, *flags: str) -> None:
    """Runs cicc or cudafe++, having preprocessed its input with these further flags."""
    options = compiler.options
    (preprocess,) = (step for step in steps if "-E" in step and nvcc.value(step, "-o") in front_end)
    # These bypass nvcc, which would split a macro's value at its commas.
    compiler.run([*preprocess, *options.preprocessor_flag, *flags])

    # By default the names in an anonymous namespace hash the source's absolute path and, if the
    # source defines nothing external, a process id.
    nvcc.replace(front_end, "--orig_src_path_name", options.source)
    nvcc.replace(front_end, "--module_id_file_name", compiler.write("id", "_" + options.id))
    compiler.run([word for word in front_end if word not in _DROPPED])

    if nvcc.program(front_end) == "cicc" and {"-generate-line-info", "-g"} & set(front_end):
        _make_line_info_relative(Path(nvcc.value(front_end, "-o")))


def _make_line_info_relative(ptx: Path) -> None:
    folder = rf"(?:{re.escape(str(Path.cwd()))}|/proc/self/cwd)/"
    ptx.write_text(re.sub(rf'(\.file\s+\d+ ")(?:{folder})?(.*").*', r"\1\2", ptx.read_text()))
