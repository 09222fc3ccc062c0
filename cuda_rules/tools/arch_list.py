"""Preprocesses a source, and finds out whether it reads the list of architectures."""

from __future__ import annotations

import re
from pathlib import Path

from cuda_rules.tools.steps import Compilers, Step, value

_MACRO = "__CUDA_ARCH_LIST__"
OPTION = f"-D{_MACRO}="

# Pasting these gives no token, so every expansion of a macro with this value is an error.
_UNREADABLE = "+##/"

_INCLUDED = re.compile(rb'(?m)^# 1 "([^"<]+)"')

# CUB and Thrust name their kernels after the list, but ask the loaded image which one it is. Each
# of these files is part of any use of its library, and shows where that is.
_LIBRARY_FILES = (
    "cub/util_namespace.cuh",
    "thrust/detail/config/namespace.h",
    "cuda/std/__cccl/version.h",
)


class Reader:
    """Runs the preprocessing steps of one source."""

    def __init__(self) -> None:
        self._expands_list = False
        self.needs_all_images = False
        """Whether its code may count on every listed image, whichever GPU a module is for."""

    def text(self, compilers: Compilers, step: Step) -> bytes:
        output = compilers.folder / value(step, "-o")
        if not self._expands_list and any(word.startswith(OPTION) for word in step):
            probe = [OPTION + _UNREADABLE if word.startswith(OPTION) else word for word in step]
            result = compilers.attempt(probe)
            if not result.returncode and not result.stderr:
                return output.read_bytes()
            self._expands_list = bool(result.returncode)
        compilers.run(step)
        text = output.read_bytes()
        if self._expands_list and not self.needs_all_images:
            self.needs_all_images = _names_list(text, step)
        return text


def _names_list(text: bytes, step: Step) -> bool:
    """Tells whether an option, or a file other than CUB's and Thrust's, has the macro's name."""
    files = {Path(name.decode()) for name in _INCLUDED.findall(text)}
    libraries = {
        file.parents[known.count("/") - 1]
        for file in files
        for known in _LIBRARY_FILES
        if file.match(known)
    }
    return any(_MACRO in word.removeprefix(OPTION) for word in step) or any(
        not file.is_file() or _MACRO.encode() in file.read_bytes()
        for file in files
        if libraries.isdisjoint(file.parents) and not file.is_dir()
    )
