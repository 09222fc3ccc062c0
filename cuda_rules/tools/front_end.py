"""What the host and device compiles of a source must do alike, or their symbols would differ."""

from __future__ import annotations

import argparse

from cuda_rules.tools import nvcc


def parser() -> argparse.ArgumentParser:
    options = nvcc.parser()
    options.add_argument("--source", required=True)
    options.add_argument("--arch", required=True, help="such as 90a")
    options.add_argument("--arch-list", required=True, help="the value of __CUDA_ARCH_LIST__")
    options.add_argument("--preprocessor-flag", action="append", default=[])
    options.add_argument("--stub", required=True)
    return options


def plan(compiler: nvcc.Nvcc) -> list[nvcc.Step]:
    """Returns nvcc's steps for the source and architecture."""
    options = compiler.options
    steps = compiler.steps(options.source, [f"arch=compute_{options.arch},code=sm_{options.arch}"])
    macro = "-D__CUDA_ARCH_LIST__="
    return [[macro + options.arch_list if word.startswith(macro) else word for word in step] for step in steps]


def preprocess(compiler: nvcc.Nvcc, steps: list[nvcc.Step], front_end: nvcc.Step) -> None:
    """Makes the input of cicc or cudafe++, and has that step name symbols as its twin will."""
    (step,) = (step for step in steps if "-E" in step and nvcc.value(step, "-o") in front_end)
    # These bypass nvcc, which would split a macro's value at its commas.
    compiler.run([*step, *compiler.options.preprocessor_flag])

    # By default the names in an anonymous namespace hash the source's absolute path and, if the
    # source defines nothing external, a process id.
    nvcc.replace(front_end, "--orig_src_path_name", compiler.options.source)
    nvcc.replace(front_end, "--module_id_file_name", compiler.write("id", "_" + compiler.options.id))
    if "--gen_module_id_file" in front_end:
        front_end.remove("--gen_module_id_file")
