"""The first layer: a source goes through nvcc's preprocessor, and reads only what it declares."""

from __future__ import annotations

import os
import subprocess
from collections import defaultdict
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from bazel.pins import compilers
from bazel.pins.install import ensure
from cuda_rules.tools.nvcc import gencodes
from stock import reference, specs
from stock.layers.progress import LayerError
from stock.layers.survey import Survey
from stock.sources import BUNDLED
from stock.translate import Library


def distinct_sources(survey: Survey) -> dict[str, Library]:
    """Returns one library for each source. The generators take turns, so a part shows them all."""
    by_generator: dict[str, dict[str, Library]] = defaultdict(dict)
    for module in survey.graph.modules:
        for library in map(survey.libraries.__getitem__, module.libraries):
            by_generator[survey.generator[module.name]][library.compile.source] = library
    turns = chain.from_iterable(zip_longest(*(each.values() for each in by_generator.values())))
    return {library.compile.source: library for library in turns if library}


@cache
def _system_options(torch: str) -> list[str]:
    """Spells what `stock_library` gets from its dependencies."""
    cuda = compilers.cuda() / "include"
    folders = [cuda, cuda / "cccl", ensure("tvm_ffi") / "tvm_ffi/include"]
    folders += [*reference.library_headers(), ensure("python") / "include/python3.12"]
    if torch:
        bundle = ensure("torch_headers_" + torch.replace(".", "_"))
        inside = ("include", "include/torch/csrc/api/include", "pybind11/include")
        folders += [bundle / each for each in inside]
        folders += [ensure("stock_nccl") / "nvidia/nccl/include"]
        folders += [ensure("math_headers_13") / "targets/x86_64-linux/include"]
    defines = ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] if torch else []
    return defines + [word for folder in folders for word in ("-isystem", str(folder))]


def check(survey: Survey, root: Path, library: Library) -> dict[str, Any]:
    """Preprocesses a source for its first image, in a folder that has all of the files."""
    source, gxx = library.compile.source, compilers.gxx("x86_64")
    command: list[str | Path] = [gxx, "-M"]
    if library.images:
        command = [compilers.cuda() / "bin/nvcc", f"-ccbin={gxx}", "-E", "-Xcompiler=-M"]
        command += gencodes([str(min(library.images.values()))])
    command += [flag.replace(specs.REPOSITORY, ".") for flag in library.compile.flags]
    command += [*_system_options(library.torch), source]
    result = subprocess.run(command, cwd=root, text=True, capture_output=True, check=False)
    if result.returncode:
        raise LayerError(result.stderr.strip())
    read = set(map(os.path.normpath, result.stdout.split())) & survey.sources.files.keys()
    declared = {source}.union(*survey.sources.needed_by(library.compile))
    if source not in read:
        raise LayerError("the preprocessor did not list what it read")
    if others := [path for path in read - declared if not path.startswith(tuple(BUNDLED))]:
        raise LayerError(f"it includes {min(others)}, which its target does not declare")
    # A sandbox has only the folders of the declared files.
    for path in (each for each in result.stdout.split() if "/../" in each and each[0] != "/"):
        folder = os.path.normpath(path.partition("/../")[0]) + "/"
        if not folder.startswith(tuple(BUNDLED)) and not any(
            d.startswith(folder) for d in declared
        ):
            raise LayerError(f"it includes {path}, through a folder that its target lacks")
    return {}
