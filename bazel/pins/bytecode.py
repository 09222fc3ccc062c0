"""Compiles a bundle's Python sources, to files that hold no path or time: they enter cache keys."""

from __future__ import annotations

import shutil
import zipfile
from pathlib import Path

from bazel.pins.store import run


def compile_sources(python: Path, folder: Path, sources: str, *options: str) -> None:
    for stale in list((folder / sources).rglob("*.pyc")):
        stale.unlink()
    options += ("-q", "-f", "-j0", "--invalidation-mode=unchecked-hash")
    run([python, "-I", "-B", "-m", "compileall", *options, sources], cwd=folder)


def zip_standard_library(folder: Path, version: str) -> None:
    """Packs a Python's own modules, so that an action has one input in place of a thousand."""
    library = folder / f"lib/python{version}"
    compile_sources(folder / "bin/python3", folder, f"lib/python{version}", "-b")
    with zipfile.ZipFile(folder / f"lib/python{version.replace('.', '')}.zip", "w") as archive:
        for path in sorted([*library.rglob("*.py"), *library.rglob("*.pyc")]):
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(library))), path.read_bytes())
    for path in library.iterdir():
        if path.name != "lib-dynload":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
