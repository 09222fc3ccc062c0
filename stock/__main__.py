"""Fills the Bazel repository of one toolkit. repository.bzl runs this."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from bazel.pins.store import FetchError
from cuda_rules import arch
from stock import repository, selection
from stock.errors import StockError
from stock.translate import Graph, translate
from stock.upstream import Upstream


def _arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m stock", description=__doc__)
    parser.add_argument("--into", type=Path, required=True)
    parser.add_argument("--toolkit", type=arch.Toolkit.parse, required=True)
    parser.add_argument("--rows", type=json.loads, required=True, help="each row's list, by name")
    parser.add_argument("--archs", default="", help="replaces the list of every row")
    parser.add_argument("--modules", default="", help="names and patterns; all by default")
    parser.add_argument("--used", type=Path, help="a JIT cache folder, or a list of its modules")
    parser.add_argument("--version", default="", help="or a path; the newest pinned one by default")
    parser.add_argument("--torch", default="", help="for the modules that link to PyTorch")
    parser.add_argument("--package", type=Path, help="a folder to use in place of a pinned version")
    parser.add_argument("--header-dep", action="append", default=[], metavar="LABEL")
    return parser.parse_args(arguments)


def _check_buildable(graph: Graph, selected: set[str]) -> None:
    if not any(graph.providers.values()):
        reasons = [f"\n  {name}: {reason}" for name, reason in graph.skipped if name in selected]
        raise StockError("the selection holds no module that can be built" + "".join(reasons))


def _fill(args: argparse.Namespace, used: set[str]) -> Graph:
    rows = {
        row: selection.architectures(args.archs.strip() or text, args.toolkit)
        for row, text in args.rows.items()
    }
    if args.package:
        upstream = Upstream.local(args.package, args.toolkit)
    else:
        upstream = Upstream.chosen(args.version, args.toolkit)
    catalogues = upstream.catalogues(sorted({each for archs in rows.values() for each in archs}))
    selected = set(used)
    if args.modules.strip() or not used:
        selected |= selection.modules_of(args.modules, catalogues.values())
    graph = translate(catalogues, selected, args.torch)
    _check_buildable(graph, selected)
    repository.write(
        args.into,
        graph,
        package=upstream.package,
        catalogues=list(catalogues.values()),
        toolkit=args.toolkit,
        rows=rows,
        header_deps=args.header_dep,
    )
    return graph


def main(arguments: list[str] | None = None) -> None:
    try:
        args = _arguments(arguments)
        used = selection.used(args.used) if args.used else set()
        graph = _fill(args, used)
    except (StockError, FetchError, arch.ArchError) as error:
        sys.exit(str(error))
    built = {module.name for held in graph.providers.values() for module in held}
    skipped = {name for name, _ in graph.skipped}
    print(f"{len(built)} modules to build; skipped.tsv lists {len(skipped)} that cannot be")
    for name, reason in sorted(graph.skipped):
        if name in used:
            print(f"  {name}: {reason}")


if __name__ == "__main__":
    main()
