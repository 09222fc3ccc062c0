"""The facts about one shared library that the checks and the report need."""

from __future__ import annotations

import hashlib
import mmap
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection, GNUVerSymSection
from elftools.elf.sections import SymbolTableSection

from cuda_rules import arch
from cuda_rules.audit import fatbin, kernels
from cuda_rules.audit.errors import UnreadableError

_CPUS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_BUILD_PATH = re.compile(
    rb"(?<![\w.])/(?:[\w.+~@-]+/)*?(?:execroot|sandbox|home|root|tmp)/[\w.+~@/-]+"
)
_CHUNK = 1 << 24

_S = TypeVar("_S")


@dataclass(frozen=True)
class Library:
    name: str
    size: int
    sha256: str
    cpu: str
    needed: list[str]
    symbol_versions: list[str]
    """Such as `GLIBC_2.17`."""
    undefined: dict[str, bool]
    """For each symbol that it must find elsewhere, whether a needed library versions it."""
    exports: list[str]
    build_paths: list[str]
    fatbins: list[list[fatbin.Entry]]
    kernels: list[kernels.Kernel]
    unregistered: set[str]
    """Kernels that its host code cannot launch, since it does not hold their names."""

    @property
    def module(self) -> str:
        return PurePosixPath(self.name).stem

    def image_sets(self) -> set[frozenset[arch.Image]]:
        return {frozenset(entry.image for entry in entries) for entries in self.fatbins}

    def weakest_image(self, gpu: arch.Gpu) -> arch.Image | None:
        """Returns the least preferred image that a GPU would load; None if a source has none."""
        chosen = [arch.best_image(images, gpu) for images in self.image_sets()]
        loaded = [image for image in chosen if image]
        return min(loaded, key=arch.preference) if loaded and len(loaded) == len(chosen) else None


def _section(elf: ELFFile, kind: type[_S]) -> _S | None:
    return next((each for each in elf.iter_sections() if isinstance(each, kind)), None)


def _dynamic_tags(elf: ELFFile) -> list[Any]:
    if not (section := _section(elf, DynamicSection)):
        raise UnreadableError("it has no dynamic section")
    return list(section.iter_tags())


def _symbols(elf: ELFFile) -> tuple[dict[str, bool], list[str]]:
    table, versions = elf.get_section_by_name(".dynsym"), _section(elf, GNUVerSymSection)
    if not isinstance(table, SymbolTableSection):
        raise UnreadableError("it has no dynamic symbols")
    undefined, exports = {}, []
    for index, symbol in enumerate(table.iter_symbols()):
        if symbol["st_info"]["bind"] == "STB_LOCAL":
            continue
        if symbol["st_shndx"] != "SHN_UNDEF":
            exports.append(symbol.name)
        elif symbol["st_info"]["bind"] != "STB_WEAK":
            # Indices that name no version come back as strings.
            version = versions.get_symbol(index)["ndx"] if versions else None
            undefined[symbol.name] = isinstance(version, int)
    return undefined, exports


def _build_paths(elf: ELFFile) -> list[str]:
    paths = [
        folder
        for tag in _dynamic_tags(elf)
        for folder in (getattr(tag, "rpath", "") or getattr(tag, "runpath", "")).split(":")
        if folder and not folder.startswith("$ORIGIN")
    ]
    if section := elf.get_section_by_name(".rodata"):
        elf.stream.seek(section["sh_offset"])
        for start in range(0, section["sh_size"], _CHUNK):
            chunk = elf.stream.read(min(_CHUNK, section["sh_size"] - start))
            paths += (match.decode() for match in _BUILD_PATH.findall(chunk)[:10])
    return paths


def _unregistered(elf: ELFFile, names: Iterable[str]) -> set[str]:
    section = elf.get_section_by_name(".rodata")
    start, size = (section["sh_offset"], section["sh_size"]) if section else (0, 0)
    with mmap.mmap(elf.stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {name for name in names if data.find(f"{name}\0".encode(), start, start + size) < 0}


def read(path: Path, name: str) -> Library:
    """Reads a shared library, a piece at a time."""
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            elf = ELFFile(file)
            undefined, exports = _symbols(elf)
            section = elf.get_section_by_name(".nv_fatbin")
            fatbins = fatbin.read(file, section["sh_offset"], section["sh_size"]) if section else []
            required = _section(elf, GNUVerNeedSection)
            found = [
                kernel
                for entries in fatbins
                for entry in entries
                for kernel in kernels.read(entry.image, entry.code(file))
            ]
            return Library(
                name=name,
                size=path.stat().st_size,
                sha256=sha256,
                cpu=_CPUS.get(elf["e_machine"], elf["e_machine"]),
                needed=[tag.needed for tag in _dynamic_tags(elf) if tag["d_tag"] == "DT_NEEDED"],
                symbol_versions=[
                    version.name
                    for _, versions in (required.iter_versions() if required else [])
                    for version in versions
                ],
                undefined=undefined,
                exports=exports,
                build_paths=_build_paths(elf),
                fatbins=fatbins,
                kernels=found,
                unregistered=_unregistered(elf, {kernel.name for kernel in found}),
            )
    except (
        ELFError,
        UnreadableError,
        struct.error,
        ValueError,
        OverflowError,
        AttributeError,
        IndexError,
    ) as error:
        raise UnreadableError(f"{name} is not a sound shared library: {error}") from error
