"""Makes a new GCC's `-lstdc++` produce programs that run on an older system's libstdc++.

A process needs one C++ runtime, or an exception that crosses a library aborts it. So all that the
oldest supported system has comes from its `libstdc++.so.6`, and only what was added since is linked
in. `libstdc++.so` becomes a linker script that names the two halves.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins import stubs
from bazel.pins.store import run

_SCRIPT = "GROUP ( AS_NEEDED ( libstdc++_system.so ) libstdc++_newer.a -lgcc )\n"

# From GCC 13 on, <iostream> asks for this symbol and leaves it to the library to construct
# std::cout. An older library waits until somebody makes an ios_base::Init.
_STREAMS = """
#include <ios>
namespace std {
[[gnu::visibility("hidden")]] void ios_base_library_init() {}
[[gnu::init_priority(90)]] static ios_base::Init streams;
}
"""
_STREAMS_SYMBOL = "_ZSt21ios_base_library_initv"

# ELF64: a section's type, offset, size and link; a symbol's name, info, other and section.
_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<IBBH16x")
_SHT_SYMTAB, _STB_GLOBAL, _STV_HIDDEN = 2, 1, 2


def _release(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def _old_exports(listing: str, newest: Mapping[str, str]) -> dict[str, stubs.Symbol]:
    """Reads `readelf --dyn-syms`, keeping each symbol's latest version that `newest` allows."""
    allowed = []
    for words in map(str.split, listing.splitlines()):
        if match := re.fullmatch(r"(\w+)@+(([A-Z]+)_([\d.]+))", words[-1] if words else ""):
            name, version, family, number = match.groups()
            if family in newest and _release(number) <= _release(newest[family]):
                allowed.append((_release(number), name, version, words[3], int(words[2], 0)))
    return {name: stubs.Symbol(tag, kind, size) for _, name, tag, kind, size in sorted(allowed)}


def _symbols(elf: bytes) -> Iterator[tuple[int, str]]:
    """Yields the place and the name of each symbol of an object file."""
    start, count = struct.unpack_from("<40xQ12xH", elf)
    sections = [_SECTION.unpack_from(elf, start + _SECTION.size * index) for index in range(count)]
    for kind, offset, size, link in sections:
        if kind == _SHT_SYMTAB:
            for place in range(offset, offset + size, _SYMBOL.size):
                name = sections[link][1] + _SYMBOL.unpack_from(elf, place)[0]
                yield place, elf[name : elf.index(0, name)].decode()


def _without(elf: bytes, names: Collection[str]) -> bytes:
    """Turns these definitions of an object file into references, and hides its other ones.

    Left in place, they would come along with a new function of the same file and take the place of
    the system's, with a second copy of state such as the current locale.
    """
    patched = bytearray(elf)
    for place, name in _symbols(elf):
        name_offset, info, other, section = _SYMBOL.unpack_from(elf, place)
        if not section or not info >> 4:
            continue
        if name in names:
            _SYMBOL.pack_into(patched, place, name_offset, _STB_GLOBAL << 4 | info & 15, 0, 0)
        else:
            patched[place + 5] = other & ~3 | _STV_HIDDEN
    return bytes(patched)


def _members(archive: bytes) -> Iterator[bytes]:
    """Yields the object files. `ar x` would lose some, since their names repeat."""
    place = len("!<arch>\n")
    while place < len(archive):
        start = place + 60
        end = start + int(archive[place + 48 : place + 58])
        if archive.startswith(b"\x7fELF", start):
            yield archive[start:end]
        place = end + end % 2


def split(prefix: Path, newest: Mapping[str, str]) -> None:
    """Rewrites the GCC in a folder. `newest` gives the system's versions, as in GLIBCXX: 3.4.24."""
    (folder,) = (path.parent for path in prefix.glob("lib/gcc/*/*/libstdc++.a"))

    def tool(name: str) -> Path:
        return prefix / "bin" / f"{folder.parent.name}-{name}"

    listing = run([tool("readelf"), "--wide", "--dyn-syms", folder / "libstdc++.so.6"])
    exports = _old_exports(listing, newest)
    stubs.write(tool("gcc"), "libstdc++.so.6", exports, folder / "libstdc++_system.so")
    elsewhere = {*exports, _STREAMS_SYMBOL}
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "streams.cc").write_text(_STREAMS)
        run([tool("gcc"), "-c", "-O2", "-fPIC", "-w", "streams.cc"], cwd=scratch)
        run([tool("strip"), "-gD", folder / "libstdc++.a", "-o", "whole.a"], cwd=scratch)
        for index, member in enumerate(_members((scratch / "whole.a").read_bytes())):
            (scratch / f"{index:03}.o").write_bytes(_without(member, elsewhere))
        objects = sorted(path.name for path in scratch.glob("*.o"))
        run([tool("ar"), "rcsD", folder / "libstdc++_newer.a", *objects], cwd=scratch)
    (folder / "libstdc++.so").unlink()
    (folder / "libstdc++.so").write_text(_SCRIPT)
