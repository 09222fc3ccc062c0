"""The facts about one shared library that the checks and the report need."""

from __future__ import annotations

import hashlib
import mmap
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from cuda_rules import arch
from cuda_rules.audit import elf, fatbin, kernels
from cuda_rules.audit.errors import UnreadableError

_CPUS = {62: "x86_64", 183: "aarch64", 21: "ppc64le"}
_PATH = re.compile(rb"/(?<![\w.]/)[\w.+~@/-]{5,}")
_BUILD_FOLDER = re.compile(rb"/(?:execroot|sandbox|home|root|tmp)/.")


@dataclass(frozen=True)
class Library:
    name: str
    size: int
    sha256: str
    cpu: str
    soname: str
    needed: list[str]
    symbol_versions: list[str]
    """Such as `GLIBC_2.17`."""
    undefined: dict[str, bool]
    """For each symbol that it must find elsewhere, whether a needed library versions it."""
    exports: list[str]
    fatbins: list[list[fatbin.Entry]]
    sources: list[frozenset[arch.Image]]
    """The images of each fatbin that holds kernels. The others do not decide where it runs."""
    build_paths: list[str]
    kernels: list[kernels.Kernel]
    unregistered: set[str]
    """Kernels that its host code cannot launch, since it does not hold their names."""

    @property
    def module(self) -> str:
        return re.sub(r"\.so(\.\d+)*$", "", PurePosixPath(self.name).name)

    def image_sets(self) -> set[frozenset[arch.Image]]:
        return {_images(entries) for entries in self.fatbins}

    def loaded_images(self, gpu: arch.Gpu) -> list[arch.Image | None]:
        """Returns what a GPU would load from each set of images that a source has."""
        return [arch.best_image(each, gpu) for each in set(self.sources) or self.image_sets()]

    def serves(self, gpu: arch.Gpu) -> bool:
        loaded = self.loaded_images(gpu)
        return bool(loaded) and all(loaded)


def _images(entries: Iterable[fatbin.Entry]) -> frozenset[arch.Image]:
    return frozenset(entry.image for entry in entries)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[tuple[BinaryIO, mmap.mmap]]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield file, data
    # What the tables of a damaged file lead to.
    except (
        UnreadableError,
        struct.error,
        ValueError,
        OverflowError,
        IndexError,
        TypeError,
    ) as error:
        raise UnreadableError(f"{name} is not a sound shared library: {error}") from error


def _symbols(library: elf.Elf) -> tuple[dict[str, bool], list[str]]:
    if not (symbols := library.symbols(elf.DYNSYM)):
        raise UnreadableError("it has no dynamic symbols")
    versioned = library.versioned()
    undefined = {
        each.name: index in versioned
        for index, each in enumerate(symbols)
        if not each.section and each.binding not in (elf.LOCAL, elf.WEAK)
    }
    return undefined, [each.name for each in symbols if each.section and each.binding != elf.LOCAL]


def _build_paths(library: elf.Elf, constants: bytes) -> list[str]:
    search_path = ":".join(library.dynamic_strings(elf.RPATH, elf.RUNPATH)).split(":")
    return [folder for folder in search_path if folder.startswith("/")] + [
        path.decode() for path in _PATH.findall(constants) if _BUILD_FOLDER.search(path)
    ]


def _unregistered(found: Iterable[kernels.Kernel], constants: bytes) -> set[str]:
    # The linker may also keep a name as the end of a longer string.
    names = {kernel.name.encode() for kernel in found} - set(constants.split(b"\0"))
    return {name.decode() for name in names if name + b"\0" not in constants}


def read(path: Path, name: str, *, inside: bool = True) -> Library:
    """Reads a shared library, one image at a time.

    Without `inside`, its instructions and strings are not read, and the last three facts are empty.
    """
    with _opened(path, name) as (file, data):
        library = elf.Elf(data)
        undefined, exports = _symbols(library)
        section = library.find(".nv_fatbin")
        fatbins = fatbin.read(file, section.offset, section.size) if section else []
        constants = library.content(library.find(".rodata")) if inside else b""
        found = [
            kernel
            for entries in (fatbins if inside else [])
            for entry in entries
            for kernel in kernels.read(entry.image, entry.code(file))
        ]
        return Library(
            name=name,
            size=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            cpu=_CPUS.get(library.machine, f"machine {library.machine}"),
            soname=[*library.dynamic_strings(elf.SONAME), PurePosixPath(name).name][0],
            needed=library.dynamic_strings(elf.NEEDED),
            symbol_versions=list(library.needed_versions()),
            undefined=undefined,
            exports=exports,
            fatbins=fatbins,
            sources=[
                _images(entries)
                for entries in fatbins
                if any(kernels.any_in(entry.image, entry.code(file)) for entry in entries)
            ],
            build_paths=_build_paths(library, constants) if inside else [],
            kernels=found,
            unregistered=_unregistered(found, constants),
        )


def read_exports(path: Path) -> tuple[str, list[str]]:
    """Returns the soname and the exports of a library that is not itself audited."""
    with _opened(path, path.name) as (_, data):
        library = elf.Elf(data)
        return [*library.dynamic_strings(elf.SONAME), path.name][0], _symbols(library)[1]
