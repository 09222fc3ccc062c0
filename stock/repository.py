"""Writes a graph as a Bazel repository, whose BUILD files call the macros of targets.bzl."""

from __future__ import annotations

import json
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from bazel.pins import store
from cuda_rules.arch import Arch, Toolkit
from stock import commands, specs
from stock.translate import NO_KERNELS, Graph, Library, Module

_DATA = f"{specs.PACKAGE}/data"
_GENERATED_FOLDER = re.compile(rf"{specs.GENERATED}/[0-9a-f]{{16}}")


class _BuildFile:
    """Calls of one file's macros. A long list is written once, however many calls pass it."""

    def __init__(self) -> None:
        self._macros: set[str] = set()
        self._lists: dict[str, str] = {}
        self._calls: list[str] = []

    def _value(self, value: object) -> str:
        if isinstance(value, bool):
            return str(value)
        text = json.dumps(value, ensure_ascii=False)
        if isinstance(value, list | tuple) and len(value) > 8:
            return self._lists.setdefault(text, f"LIST_{len(self._lists)}")
        return text

    def call(self, macro: str, **arguments: object) -> None:
        self._macros.add(macro)
        lines = "".join(f"    {key} = {self._value(value)},\n" for key, value in arguments.items())
        self._calls.append(f"{macro}(\n{lines})\n")

    def write(self, folder: Path) -> None:
        macros = ", ".join(map(json.dumps, sorted(self._macros)))
        head = [
            f'load("@flashinfer_bazel//stock:targets.bzl", {macros})\n',
            'package(default_visibility = ["//visibility:public"])\n',
        ]
        lists = [f"{name} = {text}\n" for text, name in self._lists.items()]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "BUILD.bazel").write_text("\n".join(head + lists + self._calls), "utf-8")


def _private_folders(library: Library) -> list[str]:
    """Returns the folders outside the package's `data` from which a source may include."""
    source = library.compile.source
    folders = set(_GENERATED_FOLDER.findall(" ".join([source, *library.compile.flags])))
    if not source.startswith((f"{_DATA}/", f"{specs.GENERATED}/")):
        folders.add(str(Path(source).parent))
    return sorted(folders)


def _copy_generated(root: Path, graph: Graph, origins: Iterable[Path]) -> None:
    used = {name for library in graph.libraries for name in _private_folders(library)}
    for origin in origins:
        for folder in origin.glob(f"{specs.GENERATED}/*"):
            name = str(folder.relative_to(origin))
            if name in used and not (root / name).exists():
                shutil.copytree(folder, root / name)
    (root / specs.GENERATED).mkdir(exist_ok=True)
    (root / NO_KERNELS.source).touch()


def _write_libraries(root: Path, graph: Graph, header_deps: Sequence[str]) -> None:
    @cache
    def files_in(folder: str) -> list[str]:
        paths = filter(Path.is_file, (root / folder).rglob("*"))
        return sorted(str(path.relative_to(root)) for path in paths if path.suffix != ".pyc")

    file = _BuildFile()
    file.call("stock_headers", name="headers", folder=_DATA, deps=header_deps)
    for library in graph.libraries:
        file.call(
            "stock_library",
            name=library.name,
            src=library.compile.source,
            hdrs=[path for folder in _private_folders(library) for path in files_in(folder)],
            copts=library.compile.flags,
            archs=[str(image.arch) for image in sorted(set(library.images.values()))],
            rdc=library.compile.rdc,
            torch=library.torch,
        )
    file.write(root)


def _write_modules(root: Path, graph: Graph, toolkit: Toolkit) -> dict[Module, str]:
    """A module's target has the module's name, so each further form goes into another package."""
    labels: dict[Module, str] = {}
    forms: Counter[str] = Counter()
    packages: dict[str, _BuildFile] = defaultdict(_BuildFile)
    for module in dict.fromkeys(each for held in graph.providers.values() for each in held):
        forms[module.name] += 1
        package = f"modules/{forms[module.name]}"
        labels[module] = f"//{package}:{module.name}"
        packages[package].call(
            "stock_module",
            name=module.name,
            deps=[f"//:{name}" for name in module.libraries],
            shared_libraries=[commands.soname(name, toolkit) for name in module.shared_libraries],
        )
    for package, file in packages.items():
        file.write(root / package)
    return labels


def _table(rows: Iterable[list[str]]) -> str:
    return "".join("\t".join(row) + "\n" for row in sorted(rows))


def _spell(archs: Iterable[Arch]) -> str:
    return " ".join(map(str, archs))


def _write_lists(folder: Path, graph: Graph) -> None:
    built = defaultdict(list)
    for provider, modules in graph.providers.items():
        for module in modules:
            built[module.name].append(provider)
    (folder / "modules.tsv").write_text(
        _table([name, _spell(archs)] for name, archs in built.items())
    )
    (folder / "skipped.tsv").write_text(
        _table(
            [name, _spell(archs), " ".join(reason.split())]
            for (name, reason), archs in graph.skipped.items()
        )
    )


def write(
    root: Path,
    graph: Graph,
    *,
    package: Path,
    catalogues: Sequence[specs.Catalogue],
    toolkit: Toolkit,
    rows: Mapping[str, Sequence[Arch]],
    header_deps: Sequence[str],
) -> None:
    """Writes the sources, the targets, and for each row `//wheels:<row>`."""
    store.copy(package, root / specs.PACKAGE)
    _copy_generated(root, graph, (each.folder for each in catalogues))
    _write_libraries(root, graph, header_deps)
    labels = _write_modules(root, graph, toolkit)

    wheels = _BuildFile()
    ids = {provider: f"sm{provider.number}" for provider, held in graph.providers.items() if held}
    wheels.call(
        "stock_wheels",
        name="lists",
        version=catalogues[0].version,
        providers={id: [labels[each] for each in graph.providers[key]] for key, id in ids.items()},
        rows={row: [ids[each] for each in archs if each in ids] for row, archs in rows.items()},
    )
    wheels.write(root / "wheels")
    _write_lists(root / "wheels", graph)
