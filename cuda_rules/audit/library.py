"""The facts about one shared library that the checks and the report need."""

from __future__ import annotations

import hashlib
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from cuda_rules import arch
from cuda_rules.audit import fatbin, kernels
from cuda_rules.audit.errors import UnreadableError

_CPUS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_BUILD_PATH = re.compile(rb"(?<![\w.])/(?:[\w.+~@-]+/)*?(?:execroot|sandbox|home|root|tmp)/[\w.+~@/-]+")
_CHUNK = 1 << 24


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

    def image_sets(self) -> set[frozenset[arch.Image]]:
        return {frozenset(entry.image for entry in entries) for entries in self.fatbins}

    def weakest_image(self, gpu: arch.Gpu) -> arch.Image | None:
        """Returns the least preferred image that a GPU would load; None if a source has none."""
        chosen = [arch.best_image(images, gpu) for images in self.image_sets()]
        loaded = [image for image in chosen if image]
        return min(loaded, key=arch.preference) if loaded and len(loaded) == len(chosen) else None


def _symbols(elf: ELFFile) -> tuple[dict[str, bool], list[str]]:
    table, versions = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".gnu.version")
    if table is None:
        raise UnreadableError("it has no dynamic symbols, so it is not a shared library")
    undefined, exports = {}, []
    for index, symbol in enumerate(table.iter_symbols()):
        if symbol["st_info"]["bind"] == "STB_LOCAL":
            continue
        if symbol["st_shndx"] != "SHN_UNDEF":
            exports.append(symbol.name)
        elif symbol["st_info"]["bind"] != "STB_WEAK":
            # Indices that name no version come back as strings.
            undefined[symbol.name] = bool(versions) and isinstance(versions.get_symbol(index)["ndx"], int)
    return undefined, exports


def _build_paths(elf: ELFFile) -> list[str]:
    paths = [
        folder
        for tag in elf.get_section_by_name(".dynamic").iter_tags()
        for folder in (getattr(tag, "rpath", "") or getattr(tag, "runpath", "")).split(":")
        if folder and not folder.startswith("$ORIGIN")
    ]
    for section in elf.iter_sections():
        if section.name in (".rodata", ".debug_str", ".debug_line_str"):
            elf.stream.seek(section["sh_offset"])
            for start in range(0, section["sh_size"], _CHUNK):
                chunk = elf.stream.read(min(_CHUNK, section["sh_size"] - start))
                paths += (match.decode() for match in _BUILD_PATH.findall(chunk)[:10])
    return paths


def read(path: Path, name: str, cuobjdump: Path) -> Library:
    """Reads a shared library, a piece at a time."""
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            elf = ELFFile(file)
            undefined, exports = _symbols(elf)
            section = elf.get_section_by_name(".nv_fatbin")
            fatbins = fatbin.read(file, section["sh_offset"], section["sh_size"]) if section else []
            images = [entry.image for entries in fatbins for entry in entries]
            required = elf.get_section_by_name(".gnu.version_r")
            return Library(
                name=name,
                size=path.stat().st_size,
                sha256=sha256,
                cpu=_CPUS.get(elf["e_machine"], elf["e_machine"]),
                needed=[tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")],
                symbol_versions=[
                    version.name for _, versions in (required.iter_versions() if required else []) for version in versions
                ],
                undefined=undefined,
                exports=exports,
                build_paths=_build_paths(elf),
                fatbins=fatbins,
                kernels=kernels.read(path, images, cuobjdump) if images else [],
            )
    except (ELFError, UnreadableError, struct.error, ValueError, OverflowError, AttributeError, IndexError) as error:
        raise UnreadableError(f"{name} is not a sound shared library: {error}") from error
