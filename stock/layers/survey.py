"""All that a release holds, and the smallest module of each generator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cuda_rules.arch import Arch
from stock import commands, selection
from stock.sources import Sources
from stock.translate import Module, translate
from stock.upstream import Upstream


class Sample(NamedTuple):
    generator: str
    arch: Arch
    module: Module


class Survey:
    """One version of FlashInfer, for some architectures in order of preference."""

    def __init__(self, upstream: Upstream, archs: Sequence[Arch]) -> None:
        self.upstream = upstream
        catalogues = self.upstream.catalogues(archs)
        everything = selection.modules_of("", catalogues.values())
        self.version = catalogues[archs[0]].version
        self.graph = translate(catalogues, everything, commands.TORCH_WITH_NCCL)
        self.sources = Sources(self.upstream.package, catalogues.values())
        self.libraries = {each.name: each for each in self.graph.libraries}
        # A module that no generator claims stands for itself, and for its other data types.
        self.generator = {
            spec.name: spec.generator.partition("_dtype")[0]
            for each in catalogues.values()
            for spec in each.specs
        }
        self._archs = archs

    def _size(self, module: Module) -> tuple[bool, int, int]:
        paths = (self.libraries[name].compile.source for name in module.libraries)
        size = sum(self.sources.files[path].stat().st_size for path in paths)
        return "torch" in module.shared_libraries, len(module.libraries), size

    def samples(self) -> list[Sample]:
        """Takes each generator's from the first architecture that has it. The smallest is first."""
        offered: dict[str, list[Sample]] = defaultdict(list)
        for arch in self._archs:
            for module in self.graph.providers[arch]:
                others = offered[self.generator[module.name]]
                if not others or others[0].arch == arch:
                    others.append(Sample(self.generator[module.name], arch, module))
        chosen = (min(some, key=lambda each: self._size(each.module)) for some in offered.values())
        return sorted(chosen, key=lambda each: self._size(each.module))
