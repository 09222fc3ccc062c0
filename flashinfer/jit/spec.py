"""What each module is made of, as the build graph records it in ``modules.json``.

The build's tools import this file without the rest of the package, so its import is relative.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import arch

_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class Unit:
    """The sources of one ``cc_library`` or ``cuda_library``."""

    label: str
    srcs: list[str]
    cuda: bool
    min_arch: str | None
    archs: list[str]
    copts: list[str]
    defines: list[str]
    memory_mb: int | None = None

    def plan(self, listed: list[arch.Image], toolkit: arch.Toolkit) -> list[arch.Image]:
        """Returns the images that a wheel for this list would hold."""
        return arch.plan(listed, toolkit, min_arch=self.min_arch, archs=self.archs)


@dataclass(frozen=True)
class ModuleSpec:
    """One loadable library. Its paths are relative to ``root``."""

    name: str
    root: Path
    units: list[Unit]
    headers: list[str]
    external: list[str]
    nvcc_flags: list[str]
    cxx_flags: list[str]

    @property
    def kernels(self) -> list[Unit]:
        return [unit for unit in self.units if unit.cuda]

    def images(
        self, listed: list[arch.Image], toolkit: arch.Toolkit
    ) -> dict[str, list[arch.Image]]:
        """Returns the images that a wheel for this list would hold, by ``cuda_library``."""
        return {unit.label: unit.plan(listed, toolkit) for unit in self.kernels}

    def serves(self, listed: list[arch.Image], toolkit: arch.Toolkit, gpu: arch.Gpu) -> bool:
        """Tells whether that wheel would have an image of every kernel for a GPU."""
        return all(arch.best_image(each, gpu) for each in self.images(listed, toolkit).values())

    def is_written_for(self, gpu: arch.Gpu) -> bool:
        """Tells whether every kernel has an image, with some toolkit, that runs on a GPU."""
        images = (
            [arch.Image.parse(name) for name in unit.archs]
            or [arch.Image(arch.Arch.parse(unit.min_arch or str(arch.GPUS[0])), "ptx")]
            for unit in self.kernels
        )
        return all(arch.best_image(each, gpu) for each in images)

    @property
    def requirement(self) -> str:
        """The GPUs that its kernels are written for, in words."""
        needs = {
            " or ".join(unit.archs) or (f"{unit.min_arch} and up" if unit.min_arch else "any GPU")
            for unit in self.kernels
        }
        return ", ".join(sorted(needs))

    @property
    def files(self) -> list[str]:
        return sorted({*self.headers, *(source for unit in self.units for source in unit.srcs)})


class Graph(NamedTuple):
    """All of ``modules.json``."""

    modules: list[ModuleSpec]
    nvcc_flags: list[str]
    cxx_flags: list[str]


def read(path: Path = _PACKAGE / "jit" / "modules.json") -> Graph:
    """Reads the package's own ``modules.json``, or another."""
    graph = json.loads(path.read_text(encoding="utf-8"))
    flags = graph["nvcc_flags"], graph["cxx_flags"]
    # An installed package carries csrc/ inside itself; in a checkout it lies beside the package.
    root = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
    specs = []
    for name, module in graph["modules"].items():
        units = [Unit(**unit) for unit in module["units"]]
        specs.append(ModuleSpec(name, root, units, module["headers"], module["external"], *flags))
    return Graph(specs, *flags)


@functools.cache
def modules() -> dict[str, ModuleSpec]:
    """Returns every module that the Python API can ask for."""
    return {module.name: module for module in read().modules}
