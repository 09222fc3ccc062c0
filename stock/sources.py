"""The package's and the generators' files, under the paths that they get in the repository."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stock import specs
from stock.includes import Includes
from stock.translate import NO_KERNELS, Compile

# Other projects' headers, which compute the names of their includes. Every source gets them all.
BUNDLED = [f"{specs.PACKAGE}/data/{name}" for name in ("cccl", "cutlass", "spdlog")]

_GENERATED_FOLDER = re.compile(rf"{specs.GENERATED}/[0-9a-f]{{16}}")
_NOT_CODE = (".jinja", ".json", ".md", ".py", ".pyc")


def _code_in(folder: Path, place: str) -> Iterator[tuple[str, Path]]:
    for parent, _, names in os.walk(folder):
        below = place + parent.removeprefix(str(folder))
        yield from ((f"{below}/{n}", Path(parent, n)) for n in names if not n.endswith(_NOT_CODE))


class Needs(NamedTuple):
    """What a source may include beside the bundled headers. Many sources have equal sets."""

    own: frozenset[str]
    generated: frozenset[str]


class Sources:
    """Knows where each file is, and which of them a compile may read."""

    def __init__(self, package: Path, catalogues: Iterable[specs.Catalogue]) -> None:
        self.files = dict(_code_in(package, specs.PACKAGE))
        bundled = tuple(f"{folder}/" for folder in BUNDLED)
        self._bundled = {path for path in self.files if path.startswith(bundled)}
        own = {path: file for path, file in self.files.items() if path not in self._bundled}
        self._includes = Includes(own)
        self._generated = {
            f"{specs.GENERATED}/{folder.name}": dict(
                _code_in(folder, f"{specs.GENERATED}/{folder.name}")
            )
            for each in catalogues
            for folder in each.folder.glob(f"{specs.GENERATED}/*")
        }
        for files in self._generated.values():
            self.files.update(files)
        self.files[NO_KERNELS.source] = Path(os.devnull)

    def needed_by(self, compile: Compile) -> Needs:
        roots: dict[str, Path] = {}
        for folder in _GENERATED_FOLDER.findall(" ".join([compile.source, *compile.flags])):
            roots |= self._generated.get(folder, {})
        own = self._includes.of({compile.source: self.files[compile.source]} | roots, compile.flags)
        return Needs(frozenset(own), frozenset(roots))

    def copy(self, paths: Iterable[str], root: Path) -> None:
        """Copies some files, and the bundled headers, into a repository."""
        for path in self._bundled.union(paths):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.files[path], root / path)
