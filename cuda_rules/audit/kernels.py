"""Finds the kernels in an image, and looks into their code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cuda_rules.arch import Gpu, Image
from cuda_rules.audit import elf

# From 7.0 on an instruction has 16 bytes, with the opcode in its low 12 bits. Reading them
# directly takes a fraction of nvdisasm's time; the tests compare the two on every architecture.
_OPCODE = 0xFFF
_FIRST_GPU = Gpu(7, 0)
_ACQBULK = 0x82E  # griddepcontrol.wait
_IDLE = {_ACQBULK, 0x82D, 0x918, 0x947, 0x94D, 0x95C}  # PREEXIT, NOP, BRA, EXIT, BPT
_CALLS = {0x943, 0x944}
_ENTRY_POINT = 0x10  # In a symbol's st_other.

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


def _entry_sections(cubin: elf.Elf) -> set[int]:
    return {each.section for each in cubin.symbols(elf.SYMTAB) if each.other & _ENTRY_POINT}


def _in_cubin(code: bytes, image: Image) -> Iterator[Kernel]:
    cubin = elf.Elf(code)
    entries = _entry_sections(cubin)
    functions = {
        index: Counter(memoryview(cubin.content(section)).cast("H")[::8])
        for index, section in enumerate(cubin.sections)
        if section.name.startswith(".text.")
    }
    opcodes = {index: {word & _OPCODE for word in words} for index, words in functions.items()}
    helper_waits = any(_ACQBULK in opcodes[index] for index in functions.keys() - entries)
    for index in sorted(functions.keys() & entries):
        used = opcodes[index]
        waits = _ACQBULK in used or (helper_waits and not _CALLS.isdisjoint(used))
        # Even an empty kernel has one more instruction, which sets up its stack pointer.
        busy = sum(count for word, count in functions[index].items() if word & _OPCODE not in _IDLE)
        yield Kernel(cubin.sections[index].name.removeprefix(".text."), image, waits, busy <= 1)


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


def any_in(image: Image, code: bytes) -> bool:
    """Tells whether an image holds a kernel, without looking at its instructions."""
    if image.code == "ptx":
        return b".entry" in code
    return bool(_entry_sections(elf.Elf(code)))
