"""Reads the options of FlashInfer's compile and link commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cuda_rules.arch import Image, Toolkit
from stock import specs

_GENCODE = re.compile(r"-gencode=arch=compute_(\w+),code=(sm_\1)")
_OTHER_TARGET = re.compile(r"--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code)(=|$)")
_RELOCATABLE = ("-rdc=true", "--relocatable-device-code=true")
_OUTSIDE = re.compile(rf"(-I)?/|.*{re.escape(specs.ELSEWHERE)}")

# The libraries of `//stock`. Every module is linked to the first, as in FlashInfer's build.
LIBRARIES = ("cuda", "cublas", "cublasLt", "nvrtc")
# Those of a module that uses PyTorch's C++ API.
_TORCH_LIBRARIES = ("c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python", "nccl")

# The PyTorch whose NCCL's headers are pinned. With an earlier one, the module that links to both
# compiles to a function that only raises an error.
TORCH_WITH_NCCL = "2.14"


class UnbuildableError(Exception):
    """The message says why the rules cannot build a module."""


class Options(NamedTuple):
    flags: tuple[str, ...]
    """All that does not choose architectures or relocatable code."""
    rdc: bool
    images: tuple[Image, ...]


def relative(path: str) -> str:
    """Returns a path within the repository."""
    if not path.startswith(specs.REPOSITORY):
        raise UnbuildableError(f"{path} is outside the package, or holds a path of this machine")
    return path.removeprefix(specs.REPOSITORY + "/")


@cache
def compile_options(text: str, *, with_torch: bool) -> Options:
    flags, images, rdc = [], [], False
    words = iter(shlex.split(text))
    for word in words:
        if word == "-isystem":
            # The others hold the headers of CUDA, tvm-ffi and Python, which come as targets.
            if (folder := next(words)).startswith(specs.REPOSITORY):
                flags += [word, folder]
        elif match := _GENCODE.fullmatch(word):
            images.append(Image.parse(match[2]))
        elif _OTHER_TARGET.match(word):
            raise UnbuildableError(f"{word} asks for more than one cubin, such as PTX")
        elif with_torch and word.startswith("-I") and _OUTSIDE.match(word):
            continue  # The folders of the PyTorch that the generators imported.
        elif _OUTSIDE.match(word):
            raise UnbuildableError(f"{word} is outside the package")
        elif word in _RELOCATABLE:
            rdc = True
        elif not word.startswith("--threads"):
            flags.append(word)
    return Options(tuple(flags), rdc, tuple(images))


def cubin(described: specs.Cubin) -> specs.Cubin:
    """Drops the toolkit's include folders, which the rule adds."""
    options = [word for word in described.options if not word.startswith(f"-I{specs.ELSEWHERE}")]
    if paths := [word for word in options if specs.REPOSITORY in word or _OUTSIDE.match(word)]:
        raise UnbuildableError(f"it embeds a cubin that is compiled with {paths[0]}")
    return specs.Cubin(described.name, relative(described.source), tuple(options))


def libraries(link_flags: Sequence[str]) -> tuple[str, ...]:
    """Returns the shared libraries that a module needs beside libcudart."""
    names = LIBRARIES + (_TORCH_LIBRARIES if "-ltorch" in link_flags else ())
    known = ["-lcudart", *(f"-l{name}" for name in names)]
    if unknown := [flag for flag in link_flags if flag not in known and not flag.startswith("-L")]:
        raise UnbuildableError(f"it is linked with {' '.join(unknown)}")
    return tuple(name for name in names if name == "cuda" or f"-l{name}" in link_flags)


def soname(library: str, toolkit: Toolkit) -> str:
    suffixes = {**dict.fromkeys(_TORCH_LIBRARIES, ""), "cuda": ".1", "nccl": ".2"}
    return f"lib{library}.so" + suffixes.get(library, f".{toolkit.major}")
