"""Lists the images in a `.nv_fatbin` section.

cuobjdump shows an `f` image under its plain name, so the headers are read here.
"""

from __future__ import annotations

import struct
from typing import BinaryIO, Literal, NamedTuple

from cuda_rules.arch import Arch, Image
from cuda_rules.audit.errors import UnreadableError

_MAGIC = 0xBA55ED50
_FATBIN = struct.Struct("<I2xHQ")  # Magic, header size, size of the entries.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, header size, payload size, GPU, flags.
_CODES: dict[int, Literal["cubin", "ptx"]] = {1: "ptx", 2: "cubin"}
_SPECIFIC = 1 << 20
_FAMILY = 1 << 21


class Entry(NamedTuple):
    image: Image
    size: int
    """Bytes in the file, so after compression."""


def _unpack(layout: struct.Struct, file: BinaryIO, offset: int) -> tuple[int, ...]:
    file.seek(offset)
    return layout.unpack(file.read(layout.size))


def _entries(file: BinaryIO, offset: int, end: int) -> list[Entry]:
    entries = []
    while offset < end:
        kind, header, payload, gpu, flags = _unpack(_ENTRY, file, offset)
        offset += header + payload
        if header < _ENTRY.size or offset > end:
            raise UnreadableError("an image runs past the end of its fatbin")
        if kind in _CODES:  # The others, such as LTO code, cannot be loaded by themselves.
            arch = Arch(gpu // 10, gpu % 10, "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else "")
            entries.append(Entry(Image(arch, _CODES[kind]), header + payload))
    return entries


def read(file: BinaryIO, offset: int, size: int) -> list[list[Entry]]:
    """Returns the entries of each fatbin in the section; there is one fatbin per source."""
    fatbins = []
    end = offset + size
    while offset + _FATBIN.size <= end:
        magic, header, length = _unpack(_FATBIN, file, offset)
        if magic == 0:  # Padding between objects.
            offset += 8
            continue
        if magic != _MAGIC or header < _FATBIN.size or offset + header + length > end:
            raise UnreadableError(f"no whole fatbin at offset {offset:#x}")
        fatbins.append(_entries(file, offset + header, offset + header + length))
        offset += header + length
    return fatbins
