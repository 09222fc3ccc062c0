"""The few tables of a 64-bit ELF file that the audit reads.

A wheel can hold a million symbols and sections in its cubins. pyelftools makes an object of each,
which would take most of the audit's time; here a table is unpacked in one call.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from cuda_rules.audit.errors import UnreadableError

SYMTAB, DYNSYM = 2, 11
LOCAL, WEAK = 0, 2
NEEDED, SONAME, RPATH, RUNPATH = 1, 14, 15, 29

_DYNAMIC, _VERNEED, _VERSYM = 6, 0x6FFFFFFE, 0x6FFFFFFF
_HEADER = struct.Struct("<18xH20xQ12xHH")  # Machine; the sections' offset, count and names.
_SECTION = struct.Struct("<II16xQQII16x")  # Name, type, offset, size, link, info.
_SYMBOL = struct.Struct("<IBBH16x")  # Name, info, other, section.
_NEED = struct.Struct("<2xH4xII")  # Count of versions, offset of the first, offset of the next.
_VERSION = struct.Struct("<8xII")  # Name, offset of the next.
_ELSEWHERE = 0xFFFF  # The number is too large for the header, and stands in section 0.


class Section(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    binding: int
    other: int
    section: int
    """0 if the symbol is undefined."""


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.index(0, offset)].decode(errors="replace")


class Elf:
    """A shared library or a cubin."""

    def __init__(self, data: bytes | mmap) -> None:
        if data[:6] != b"\x7fELF\2\1":
            raise UnreadableError("it is not a 64-bit little-endian ELF file")
        self._data = data
        self.machine, start, count, names = _HEADER.unpack_from(data)
        first = _SECTION.unpack_from(data, start)
        rows = list(_SECTION.iter_unpack(self._slice(start, (count or first[3]) * _SECTION.size)))
        table = self._slice(*rows[first[4] if names == _ELSEWHERE else names][2:4])
        self.sections = [Section(_string(table, row[0]), *row[1:]) for row in rows]

    def _slice(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._data):
            raise UnreadableError("it is cut short")
        return self._data[offset : offset + size]

    def find(self, name_or_type: str | int) -> Section | None:
        return next((each for each in self.sections if name_or_type in each[:2]), None)

    def content(self, section: Section | None) -> bytes:
        return self._slice(section.offset, section.size) if section else b""

    def _with_strings(self, type: int) -> tuple[bytes, bytes]:
        section = self.find(type)
        return self.content(section), self.content(section and self.sections[section.link])

    def symbols(self, type: int) -> list[Symbol]:
        table, strings = self._with_strings(type)
        return [
            Symbol(_string(strings, name), info >> 4, other, section)
            for name, info, other, section in _SYMBOL.iter_unpack(table)
        ]

    def versioned(self) -> set[int]:
        """Returns the places in the dynamic symbol table of the symbols that have a version."""
        versions = memoryview(self.content(self.find(_VERSYM))).cast("H")
        return {index for index, version in enumerate(versions) if version > 1}

    def dynamic_strings(self, *tags: int) -> list[str]:
        table, strings = self._with_strings(_DYNAMIC)
        entries = struct.iter_unpack("<qQ", table)
        return [_string(strings, value) for tag, value in entries if tag in tags]

    def needed_versions(self) -> Iterator[str]:
        table, strings = self._with_strings(_VERNEED)
        need = 0
        while table:
            count, first, following = _NEED.unpack_from(table, need)
            version = need + first
            for _ in range(count):
                name, step = _VERSION.unpack_from(table, version)
                yield _string(strings, name)
                version += step
            if not following:
                return
            need += following
