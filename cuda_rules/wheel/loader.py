"""Picks, of the installed parts of this package, the one that serves a GPU best.

A GPU is its compute capability, as `torch.cuda.get_device_capability()` returns it.
"""

from __future__ import annotations

import functools
import importlib.util
import json
from pathlib import Path
from types import ModuleType
from typing import Any

from cuda_rules import arch

_FOLDER = Path(__file__).parent


def _rank(kernels: dict[str, list[str]], gpu: arch.Gpu) -> tuple[Any, ...] | None:
    """A module is as good as the least preferred image that the GPU would load from it."""
    chosen = [arch.best_image(map(arch.Image.parse, images), gpu) for images in kernels.values()]
    ranks = [arch.preference(image) for image in chosen if image]
    return min(ranks, default=()) if len(ranks) == len(chosen) else None


@functools.cache
def find(module: str, gpu: tuple[int, int]) -> Path:
    """Returns the module's shared library for a GPU. An ImportError says what to install."""
    about = json.loads((_FOLDER / "parts.json").read_text(encoding="utf-8"))
    device = arch.Gpu(*gpu)
    ranked = [
        (rank, part)
        for part, modules in about["parts"].items()
        if module in modules and (rank := _rank(modules[module]["kernels"], device)) is not None
    ]
    if not ranked:
        raise ImportError(f"no part of {about['distribution']} has {module} for GPU {device}")
    for _, part in sorted(ranked, reverse=True):
        manifest = _FOLDER / part / "manifest.json"
        # pip leaves the parts of an older version in place when it upgrades the package.
        if manifest.exists() and json.loads(manifest.read_bytes())["version"] == about["version"]:
            return _FOLDER.parents[__name__.count(".")].joinpath(
                about["parts"][part][module]["path"]
            )
    wanted = f"{about['distribution']}-{max(ranked)[1]}=={about['version']}"
    raise ImportError(f"{module} for GPU {device} is not installed; run: pip install {wanted}")


@functools.cache
def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(
        f"{__name__}.{path.parent.name}.{path.stem}", path
    )
    assert spec and spec.loader  # noqa: PT018
    extension = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(extension)
    return extension


def load(module: str, gpu: tuple[int, int]) -> ModuleType:
    """Imports the Python extension that `find` chooses."""
    return _import(find(module, gpu))
