"""Writes a graph as a Bazel repository, whose BUILD files call the macros of targets.bzl."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from bazel.pins import store
from bazel.pins.install import LOCKS, ensure
from cuda_rules.arch import Arch, Toolkit
from stock import commands, specs
from stock.sources import BUNDLED, Needs, Sources
from stock.translate import Graph, Library, Module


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


def _targets(graph: Graph) -> list[list[Library]]:
    """Groups the libraries that differ only in their source, since each target slows Bazel."""
    users = defaultdict(list)
    for number, module in enumerate(graph.modules):
        for name in module.libraries:
            users[name].append(number)
    groups = defaultdict(list)
    for each in graph.libraries:
        images = frozenset(each.images.values())
        groups[(each.compile.id, images, each.torch, *users[each.name])].append(each)
    return list(groups.values())


def _write_libraries(
    file: _BuildFile, targets: Iterable[list[Library]], needs: Mapping[str, Needs]
) -> None:
    groups: dict[frozenset[str], str] = {}

    def group(paths: frozenset[str]) -> str:
        if paths not in groups:
            groups[paths] = f"files_{len(groups)}"
            file.call("stock_files", name=groups[paths], srcs=sorted(paths))
        return groups[paths]

    for libraries in targets:
        first, srcs = libraries[0], [each.compile.source for each in libraries]
        kinds = zip(*(needs[each.name] for each in libraries), strict=True)
        included = (frozenset().union(*sets) for sets in kinds)
        file.call(
            "stock_library",
            name=first.name,
            id=first.compile.id,
            srcs=srcs,
            hdrs=[group(paths) for paths in included if paths.difference(srcs)],
            copts=first.compile.flags,
            archs=[str(image.arch) for image in sorted(set(first.images.values()))],
            rdc=first.compile.rdc,
            torch=first.torch,
        )


def _cubin_name(cubin: specs.Cubin) -> str:
    return "cubin_" + store.digest(map(str.encode, [cubin.name, cubin.source, *cubin.options]))[:16]


def _link_nvrtc(root: Path, toolkit: Toolkit) -> list[str]:
    """Returns the libraries of the toolkit's own NVRTC, in the order in which they load."""
    names = [f"nvrtc_{toolkit.major}{minor}_x86_64" for minor in (toolkit.minor, "")]
    bundle = ensure(next(name for name in names if (LOCKS / f"{name}.json").exists()))
    files = [next(bundle.rglob(f"lib{name}.so.*")) for name in ("nvrtc-builtins", "nvrtc")]
    for file in files:
        (root / file.name).symlink_to(file)
    return [file.name for file in files]


def _write_cubins(
    file: _BuildFile, root: Path, cubins: Collection[specs.Cubin], toolkit: Toolkit
) -> None:
    nvrtc = _link_nvrtc(root, toolkit) if cubins else []
    for cubin in cubins:
        file.call(
            "stock_cubin",
            name=_cubin_name(cubin),
            src=cubin.source,
            embedded_as=cubin.name,
            nvrtc=nvrtc,
            options=cubin.options,
        )


def _write_modules(
    root: Path, graph: Graph, targets: Collection[str], toolkit: Toolkit
) -> dict[Module, str]:
    """A module's target has the module's name, so each further form goes into another package."""
    labels: dict[Module, str] = {}
    forms: Counter[str] = Counter()
    packages: dict[str, _BuildFile] = defaultdict(_BuildFile)
    for module in graph.modules:
        forms[module.name] += 1
        package = f"modules/{forms[module.name]}"
        labels[module] = f"//{package}:{module.name}"
        libraries = [name for name in module.libraries if name in targets]
        packages[package].call(
            "stock_module",
            name=module.name,
            deps=[f"//:{name}" for name in (*libraries, *map(_cubin_name, module.cubins))],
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
    sources = Sources(package, catalogues)
    needs = {library.name: sources.needed_by(library.compile) for library in graph.libraries}
    cubins = sorted({cubin for module in graph.modules for cubin in module.cubins})
    compiled = [each.compile.source for each in graph.libraries] + [each.source for each in cubins]
    sources.copy(set(compiled).union(*{part for each in needs.values() for part in each}), root)
    top = _BuildFile()
    top.call("stock_headers", name="headers", folders=BUNDLED, deps=header_deps)
    targets = _targets(graph)
    _write_libraries(top, targets, needs)
    _write_cubins(top, root, cubins, toolkit)
    top.write(root)
    labels = _write_modules(root, graph, {each[0].name for each in targets}, toolkit)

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
