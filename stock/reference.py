"""Builds modules with FlashInfer's own ninja build and the pinned CUDA 13.0 compilers."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from bazel.pins import compilers, store
from bazel.pins.install import ensure
from cuda_rules.arch import Arch, ArchError
from stock import commands, selection
from stock.errors import StockError
from stock.translate import translate
from stock.upstream import Upstream


def library_headers() -> list[Path]:
    """Returns the folders of the NVIDIA libraries that FlashInfer's sources include."""
    names = ("cublas", "curand", "nvrtc")
    return [ensure(f"{name}_13_x86_64") / "nvidia/cu13/include" for name in names]


def add_selection(parser: argparse.ArgumentParser, *, archs: str, modules: str) -> None:
    parser.add_argument("--version", default="", help="the newest pinned one by default")
    parser.add_argument("--archs", default=archs, help="by default %(default)s")
    parser.add_argument("--modules", default=modules, help="by default %(default)s")


def select(args: argparse.Namespace) -> tuple[Upstream, dict[Arch, list[str]]]:
    """Returns the modules that Bazel would build for each architecture."""
    upstream = Upstream.chosen(args.version, compilers.TOOLKIT)
    catalogues = upstream.catalogues(selection.architectures(args.archs, compilers.TOOLKIT))
    graph = translate(catalogues, selection.modules_of(args.modules, catalogues.values()))
    providers = {arch: [each.name for each in held] for arch, held in graph.providers.items()}
    return upstream, {arch: names for arch, names in providers.items() if names}


def _link_folder(folder: Path, cpu: str) -> None:
    """Provides what `-l` asks for: libcudart, and empty libraries with the others' names."""
    (folder / "libcudart.so").symlink_to(compilers.shared_libraries(cpu)[0])
    for name in commands.LIBRARIES:
        soname = commands.soname(name, compilers.TOOLKIT)
        link = ["-shared", "-xc++", os.devnull, f"-Wl,-soname,{soname}"]
        store.run([compilers.gxx(cpu), *link, "-o", folder / f"lib{name}.so"])


def build(
    upstream: Upstream,
    modules: Collection[str],
    arch: Arch,
    cpu: str,
    into: Path,
    jobs: int,
    more: Mapping[str, str] = {},
) -> Path:
    """Builds one provider's modules from nothing, with `more` variables, into a zip file."""
    output = into.absolute() / f"sm{arch.number}_{cpu}.zip"
    includes = " ".join(f"-isystem {folder}" for folder in library_headers())
    workspace = output.with_suffix(".build")
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.mkdir(parents=True)
    _link_folder(workspace, cpu)
    (workspace / "modules.json").write_text(json.dumps(list(modules)))
    variables = {
        "CC": str(compilers.gxx(cpu)),
        "CXX": str(compilers.gxx(cpu)),
        "FLASHINFER_EXTRA_CFLAGS": includes,
        "FLASHINFER_EXTRA_CUDAFLAGS": includes,
        "FLASHINFER_EXTRA_LDFLAGS": f"-L{workspace}",
        "MAX_JOBS": str(jobs),
        "PATH": f"{ensure('build_peers')}/bin:{os.defpath}",
        **more,
    }
    upstream.run("build", ["modules.json", output], arch, workspace, variables)
    shutil.rmtree(workspace)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m stock.reference", description=__doc__)
    add_selection(parser, archs="9.0a", modules="norm")
    parser.add_argument("--cpu", choices=["x86_64", "aarch64"], default="x86_64")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--into", type=Path, default=Path("dist"), help="by default dist")
    args = parser.parse_args()
    try:
        upstream, providers = select(args)
        for arch, modules in providers.items():
            print(build(upstream, modules, arch, args.cpu, args.into, args.jobs))
    except (StockError, store.FetchError, ArchError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
