"""Libraries with a name and symbols but no code, for the linker. They are never loaded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins.store import run

_SECTIONS = {
    "FUNC": (".text", "function"),
    "OBJECT": (".data", "object"),
    "TLS": ('.section .tdata,"awT"', "tls_object"),
}


@dataclass(frozen=True)
class Symbol:
    version: str = ""
    kind: str = "FUNC"
    """As readelf spells it."""
    size: int = 0


def write(gcc: Path, soname: str, symbols: Mapping[str, Symbol], stub: Path) -> None:
    assembly = []
    versions: dict[str, str] = {}
    for name, symbol in sorted(symbols.items()):
        section, kind = _SECTIONS[symbol.kind]
        size = 4 if symbol.kind == "FUNC" else symbol.size
        assembly.append(f"{section}; .balign 16; .globl {name}; .type {name},%{kind}")
        assembly.append(f".size {name},{size}; {name}: .zero {size}\n")
        versions[symbol.version] = f"{versions.get(symbol.version, '')}{name};"
    with TemporaryDirectory() as scratch:
        Path(scratch, "stub.s").write_text("\n".join(assembly))
        Path(scratch, "stub.map").write_text("".join(f"{v} {{{s}}};" for v, s in versions.items()))
        options = ["-shared", "-nostdlib", "-s", f"-Wl,-soname={soname},--version-script=stub.map"]
        run([gcc, *options, "stub.s", "-o", stub], cwd=Path(scratch))


def write_driver(gcc: Path, folder: Path) -> None:
    """Makes `stubs/libcuda.so` from the CUDA headers in a folder; no wheel holds NVIDIA's own.

    It has every name that looks like a driver function. A spare one does no harm, since the
    compiler has checked each call against the headers.
    """
    text = "".join(path.read_text(errors="replace") for path in folder.rglob("cuda*.h"))
    names = re.findall(r"\bcu[A-Z]\w+", text)
    symbols = {name + suffix: Symbol() for name in names for suffix in ("", "_ptds", "_ptsz")}
    (folder / "stubs").mkdir()
    write(gcc, "libcuda.so.1", symbols, folder / "stubs/libcuda.so")
