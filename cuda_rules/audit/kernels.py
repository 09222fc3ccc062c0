"""Finds the kernels in a library's images, and looks into their code."""

from __future__ import annotations

import re
import struct
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from cuda_rules.arch import Gpu, Image
from cuda_rules.audit.errors import UnreadableError

# From 7.0 on an instruction has 16 bytes, with the opcode in its low 12 bits. Reading them
# directly takes a fraction of nvdisasm's time; the tests compare the two on every architecture.
_INSTRUCTION = struct.Struct("<H14x")
_FIRST_GPU = Gpu(7, 0)
_ACQBULK = 0x82E  # griddepcontrol.wait
_IDLE = {_ACQBULK, 0x82D, 0x918, 0x947, 0x94D, 0x95C}  # PREEXIT, NOP, BRA, EXIT, BPT
_ENTRY_POINT = 0x10  # In a symbol's st_other.
_SYMBOL = struct.Struct("<IBBH16x")  # Name, info, other, section.

_PTX_FUNCTION = re.compile(r"^(?:\.\w+ )*\.(entry|func)\b", re.MULTILINE)
_PTX_IDLE = re.compile(r"//.*|^\s*(\.|ret;|exit;|trap;|griddepcontrol|ld\.param|[{}]).*", re.MULTILINE)


class Kernel(NamedTuple):
    name: str
    image: Image
    waits: bool
    """Whether it waits for the kernel before it, as a launch with PDL requires."""
    empty: bool


def _in_cubin(path: Path, image: Image) -> Iterator[Kernel]:
    with path.open("rb") as file:
        elf = ELFFile(file)
        sections = list(elf.iter_sections())
        symbols = next(section for section in sections if section.name == ".symtab")
        for _, _, other, index in _SYMBOL.iter_unpack(symbols.data()):
            if other & _ENTRY_POINT and index:
                text = sections[index]
                opcodes = [word & 0xFFF for (word,) in _INSTRUCTION.iter_unpack(text.data())]
                # Even an empty kernel has one more instruction, which sets up its stack pointer.
                empty = sum(opcode not in _IDLE for opcode in opcodes) <= 1
                yield Kernel(text.name.removeprefix(".text."), image, _ACQBULK in opcodes, empty)


def _in_ptx(path: Path, image: Image) -> Iterator[Kernel]:
    parts = _PTX_FUNCTION.split(path.read_text(encoding="latin-1"))[1:]
    functions = list(zip(parts[::2], parts[1::2], strict=True))
    helper_waits = any(kind == "func" and "griddepcontrol.wait" in text for kind, text in functions)
    for kind, text in functions:
        if kind == "entry" and "{" in text:
            body = text[text.index("{") : text.rindex("}")]
            waits = "griddepcontrol.wait" in body or (helper_waits and "call" in body)
            yield Kernel(text.partition("(")[0].strip(), image, waits, not _PTX_IDLE.sub("", body).strip())


def read(library: Path, images: Sequence[Image], cuobjdump: Path) -> list[Kernel]:
    """Returns the kernels of a library whose fatbins hold these images, in this order."""
    kernels: list[Kernel] = []
    with TemporaryDirectory() as scratch:
        command = [cuobjdump.absolute(), "--extract-elf=all", "--extract-ptx=all", library.absolute()]
        result = subprocess.run(command, cwd=scratch, text=True, capture_output=True, check=False)
        for code, parse in (("cubin", _in_cubin), ("ptx", _in_ptx)):
            wanted = [image for image in images if image.code == code]
            # The files are named like `name.3.sm_90a.cubin`.
            files = sorted(Path(scratch).glob(f"*.{code}"), key=lambda path: int(path.name.split(".")[-3]))
            if result.returncode or len(files) != len(wanted):
                raise UnreadableError(f"cuobjdump cannot unpack its images: {result.stderr.strip()}")
            for path, image in zip(files, wanted, strict=True):
                if image.arch.gpu >= _FIRST_GPU:
                    kernels += parse(path, image)
    return kernels
