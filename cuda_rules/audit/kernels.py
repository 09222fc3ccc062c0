"""Finds the kernels in an image, and looks into their code."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from cuda_rules.arch import Gpu, Image

# From 7.0 on an instruction has 16 bytes, with the opcode in its low 12 bits. Reading them
# directly takes a fraction of nvdisasm's time; the tests compare the two on every architecture.
_INSTRUCTION = struct.Struct("<H14x")
_FIRST_GPU = Gpu(7, 0)
_ACQBULK = 0x82E  # griddepcontrol.wait
_IDLE = {_ACQBULK, 0x82D, 0x918, 0x947, 0x94D, 0x95C}  # PREEXIT, NOP, BRA, EXIT, BPT
_CALLS = {0x943, 0x944}
_ENTRY_POINT = 0x10  # In a symbol's st_other.
_SYMBOL = struct.Struct("<IBBH16x")  # Name, info, other, section.

_PTX_FUNCTION = re.compile(r"^(?:\.\w+ )*\.(entry|func)\b", re.MULTILINE)
_PTX_IDLE = re.compile(
    r"//.*|^\s*(\.|ret;|exit;|trap;|griddepcontrol|ld\.param|[{}]).*", re.MULTILINE
)


class Kernel(NamedTuple):
    name: str
    image: Image
    waits: bool
    """Whether it waits for the kernel before it, as a launch with PDL requires."""
    empty: bool


def _in_cubin(code: bytes, image: Image) -> Iterator[Kernel]:
    with BytesIO(code) as file:
        sections = list(ELFFile(file).iter_sections())
        (symbols,) = (section.data() for section in sections if section.name == ".symtab")
        entries = {
            index for _, _, other, index in _SYMBOL.iter_unpack(symbols) if other & _ENTRY_POINT
        }
        functions = {
            index: Counter(word & 0xFFF for (word,) in _INSTRUCTION.iter_unpack(section.data()))
            for index, section in enumerate(sections)
            if section.name.startswith(".text.")
        }
    helper_waits = any(_ACQBULK in functions[index] for index in functions.keys() - entries)
    for index in sorted(functions.keys() & entries):
        opcodes = functions[index]
        waits = _ACQBULK in opcodes or (helper_waits and not _CALLS.isdisjoint(opcodes))
        # Even an empty kernel has one more instruction, which sets up its stack pointer.
        empty = sum(count for opcode, count in opcodes.items() if opcode not in _IDLE) <= 1
        yield Kernel(sections[index].name.removeprefix(".text."), image, waits, empty)


def _in_ptx(code: bytes, image: Image) -> Iterator[Kernel]:
    parts = _PTX_FUNCTION.split(code.decode("latin-1"))[1:]
    functions = list(zip(parts[::2], parts[1::2], strict=True))
    helper_waits = any(kind == "func" and "griddepcontrol.wait" in text for kind, text in functions)
    for kind, text in functions:
        if kind == "entry" and "{" in text:
            body = text[text.index("{") : text.rindex("}")]
            waits = "griddepcontrol.wait" in body or (helper_waits and "call" in body)
            yield Kernel(
                text.partition("(")[0].strip(), image, waits, not _PTX_IDLE.sub("", body).strip()
            )


def read(image: Image, code: bytes) -> Iterator[Kernel]:
    """Yields the kernels of one image."""
    if image.code == "ptx":
        yield from _in_ptx(code, image)
    elif image.arch.gpu >= _FIRST_GPU:
        yield from _in_cubin(code, image)
