"""Finds out which cubins a module embeds, by standing in for NVRTC while its factory runs."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from stock.inside.generators import NotOfflineError


class Program(NamedTuple):
    source: bytes
    file_name: str
    options: list[str]


class _Recorder:
    """The part of `cuda.bindings.nvrtc` that FlashInfer calls. A "cubin" is a program's number."""

    nvrtcResult = SimpleNamespace(NVRTC_SUCCESS=0)

    def __init__(self) -> None:
        self.programs: list[Program] = []

    def nvrtcCreateProgram(self, source: bytes, name: bytes, *_: object) -> tuple[int, int]:
        self.programs.append(Program(source, name.decode(), []))
        return 0, len(self.programs) - 1

    def nvrtcCompileProgram(self, number: int, _: int, options: list[bytes]) -> tuple[int]:
        self.programs[number].options.extend(map(bytes.decode, options))
        return (0,)

    def nvrtcGetCUBINSize(self, _: int) -> tuple[int, int]:
        return 0, 8

    def nvrtcGetCUBIN(self, number: int, buffer: bytes) -> tuple[int]:
        ctypes.memmove(ctypes.c_char_p(buffer), b"%8d" % number, 8)
        return (0,)

    def nvrtcDestroyProgram(self, _: int) -> tuple[int]:
        return (0,)


def programs(spec: Any) -> dict[str, Program]:
    """Returns what NVRTC must compile for each name that the module embeds."""
    if not spec.embedded_cubin_factory:
        return {}
    nvrtc = _Recorder()
    bindings = SimpleNamespace(nvrtc=nvrtc, driver=None)
    modules = {"cuda": SimpleNamespace(bindings=bindings), "cuda.bindings": bindings}
    with TemporaryDirectory() as scratch, mock.patch.dict(sys.modules, modules):
        cubins = spec.embedded_cubin_factory(Path(scratch, spec.name[:200]))
        numbers = {name: int(Path(path).read_bytes()) for name, path in cubins.items()}
    if len(set(numbers.values())) != len(nvrtc.programs):
        raise NotOfflineError("its Python code writes compiled cubins into a header")
    return {name: nvrtc.programs[number] for name, number in numbers.items()}
