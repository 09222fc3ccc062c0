"""modules.json for the build's own tools, which cannot import the package and its PyTorch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from cuda_rules import arch

ROOT = Path(__file__).parents[2]


class Module(NamedTuple):
    name: str
    units: list[dict[str, Any]]

    def images(
        self, listed: list[arch.Image], toolkit: arch.Toolkit
    ) -> dict[str, list[arch.Image]]:
        """Returns the images that a list gives each of its CUDA libraries."""
        return {
            unit["label"]: arch.plan(
                listed, toolkit, min_arch=unit["min_arch"], archs=unit["archs"]
            )
            for unit in self.units
            if unit["cuda"]
        }

    def serves(self, listed: list[arch.Image], toolkit: arch.Toolkit, gpu: arch.Gpu) -> bool:
        return all(arch.best_image(each, gpu) for each in self.images(listed, toolkit).values())


class Spec(NamedTuple):
    modules: list[Module]
    nvcc_flags: list[str]
    cxx_flags: list[str]


def read(path: Path = ROOT / "flashinfer/jit/modules.json") -> Spec:
    content = json.loads(path.read_text())
    modules = [Module(name, module["units"]) for name, module in content["modules"].items()]
    return Spec(modules, content["nvcc_flags"], content["cxx_flags"])
