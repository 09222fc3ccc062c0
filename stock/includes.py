"""Finds the files of the package that a source may include, without running a preprocessor.

A compile that declares only these is left alone when another file changes. Conditions and search
paths are ignored, so the answer can hold too much but not too little.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# An include, a macro that may be included, or the use of one.
_DIRECTIVE = re.compile(
    rb"#[ \t]*(?:include(?:_next)?[ \t]*"
    rb"(?:\"(?P<quoted>[^\"\n]+)|<(?P<angled>[^>\n]+)|(?P<used>\S+))"
    rb"|define[ \t]+(?P<macro>\w+)[ \t\\\r\n]+[\"<](?P<value>[^\">\n]+))"
)
_OPTION = re.compile(r"-D(\w+)=[\"<](.+)[\">]")


class _Scan(NamedTuple):
    files: frozenset[str]
    used: frozenset[str]
    """The macros that it includes."""
    macros: frozenset[tuple[str, str]]
    """Each macro that it defines as a string, with that string."""


class Includes:
    """The includes among some files, which are named by their paths in the repository."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.files = files
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in files:
            self._by_name[posixpath.basename(path)].append(path)
        self._scans: dict[str, _Scan] = {}

    def _anywhere(self, name: str) -> list[str]:
        end = "/" + re.sub(r"^(\.\./|/)+", "", posixpath.normpath(name))
        return [each for each in self._by_name[posixpath.basename(name)] if each.endswith(end)]

    def _scan(self, path: str, file: Path) -> _Scan:
        if path in self._scans:
            return self._scans[path]
        files, used, macros = set(), set(), set()
        text = file.read_bytes()
        for match in _DIRECTIVE.finditer(text):
            found = {k: v.decode(errors="replace") for k, v in match.groupdict().items() if v}
            if "macro" in found:
                macros.add((found["macro"], found["value"]))
            elif "used" in found:
                if not text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()].strip():
                    used.add(found["used"])  # Otherwise it is prose in a comment.
            else:
                name = found.get("quoted") or found["angled"]
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                is_beside = "quoted" in found and beside in self.files
                files.update([beside] if is_beside else self._anywhere(name))
        self._scans[path] = _Scan(frozenset(files), frozenset(used), frozenset(macros))
        return self._scans[path]

    def of(self, roots: Mapping[str, Path], flags: Sequence[str]) -> set[str]:
        """Returns the files that the roots may include, when compiled with some options."""
        macros = {(each[1], each[2]) for each in map(_OPTION.fullmatch, flags) if each}
        forced = (
            flag.rpartition("=")[2] for flag in flags if flag.endswith((".h", ".cuh", ".hpp"))
        )
        waiting = {path for name in forced for path in self._anywhere(name.rpartition("/")[2])}
        scans = [self._scan(path, file) for path, file in roots.items()]
        found: set[str] = set()
        used: set[str] = set()
        while scans or waiting:
            found |= waiting
            scans += (self._scan(path, self.files[path]) for path in waiting)
            waiting = set()
            for scan in scans:
                waiting |= scan.files
                used |= scan.used
                macros |= scan.macros
            if used:
                waiting.update(
                    p for name, text in macros if name in used for p in self._anywhere(text)
                )
            scans, waiting = [], waiting - found
        # A name that the preprocessor would have to compute could be any.
        return set(self.files) if used - {name for name, _ in macros} else found
