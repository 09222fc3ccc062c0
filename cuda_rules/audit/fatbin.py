"""Reads the images in a `.nv_fatbin` section.

cuobjdump shows an `f` image under its plain name, so the headers are read here.
"""

from __future__ import annotations

import struct
from typing import BinaryIO, Literal, NamedTuple

import cramjam

from cuda_rules.arch import Arch, Image
from cuda_rules.audit.errors import UnreadableError

_MAGIC = 0xBA55ED50
_FATBIN = struct.Struct("<I2xHQ")  # Magic, header size, size of the entries.
# Kind, header size, padded payload size, compressed size, GPU, flags, uncompressed size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_CODES: dict[int, Literal["cubin", "ptx"]] = {1: "ptx", 2: "cubin"}
_LZ4 = 1 << 13
_ZSTD = 1 << 15
_SPECIFIC = 1 << 20
_FAMILY = 1 << 21
_LARGEST_IMAGE = 1 << 30


class Entry(NamedTuple):
    image: Image
    offset: int
    size: int
    """Bytes in the file, so after any compression."""
    unpacked_size: int
    flags: int

    def code(self, file: BinaryIO) -> bytes:
        """Returns the cubin or the PTX."""
        if self.unpacked_size > _LARGEST_IMAGE:
            raise UnreadableError(f"its {self.image} image claims to be larger than 1 GiB")
        file.seek(self.offset)
        payload = file.read(self.size)
        if not self.flags & (_LZ4 | _ZSTD):
            return payload
        code = bytearray(self.unpacked_size)
        try:
            if self.flags & _ZSTD:
                cramjam.zstd.decompress_into(payload, code)
            else:
                cramjam.lz4.decompress_block_into(payload, code, self.unpacked_size)
        except cramjam.DecompressionError as error:
            raise UnreadableError(f"its {self.image} image is damaged: {error}") from error
        return bytes(code)


def _unpack(layout: struct.Struct, file: BinaryIO, offset: int) -> tuple[int, ...]:
    file.seek(offset)
    return layout.unpack(file.read(layout.size))


def _entries(file: BinaryIO, offset: int, end: int) -> list[Entry]:
    entries = []
    while offset < end:
        kind, header, payload, packed, gpu, flags, unpacked = _unpack(_ENTRY, file, offset)
        offset += header + payload
        if header < _ENTRY.size or packed > payload or offset > end:
            raise UnreadableError("an image runs past the end of its fatbin")
        if kind in _CODES:  # The others, such as LTO code, cannot be loaded by themselves.
            arch = Arch(
                gpu // 10, gpu % 10, "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
            )
            entries.append(
                Entry(
                    Image(arch, _CODES[kind]), offset - payload, packed or payload, unpacked, flags
                )
            )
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
