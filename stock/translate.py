"""Turns the specs of several architectures into libraries and modules that share what they can."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import PurePosixPath
from typing import NamedTuple

from bazel.pins.install import LOCKS
from cuda_rules import arch
from stock import commands
from stock.commands import UnbuildableError
from stock.errors import StockError
from stock.specs import GENERATED, Catalogue, Cubin, Spec


class Compile(NamedTuple):
    """One source with one set of options, for no architecture in particular."""

    source: str
    flags: tuple[str, ...]
    rdc: bool

    @property
    def is_cuda(self) -> bool:
        return self.source.endswith(".cu")

    @property
    def id(self) -> str:
        """Tells it from other compiles of its source. It reaches cache keys."""
        return _digest(self.is_cuda, self.rdc, *self.flags)


# An empty source. Providers take modules by their images, so one of C++ alone gets this.
NO_KERNELS = Compile(f"{GENERATED}/no_kernels.cu", (), rdc=False)


@dataclass
class Library:
    name: str
    compile: Compile
    images: dict[arch.Gpu, arch.Image] = field(default_factory=dict)
    """What FlashInfer's provider for each GPU holds of this source."""
    torch: str = ""
    """The version of PyTorch whose headers it includes, if any."""

    def can_serve(self, gpu: arch.Gpu, image: arch.Image) -> bool:
        """Tells whether, with this image added, the rules would give each GPU the one it wants."""
        wanted = [*self.images.items(), (gpu, image)]
        held = [each for _, each in wanted]
        return all(arch.best_image(held, other) == each for other, each in wanted)


class Module(NamedTuple):
    """One form of a module. Providers whose forms are equal share the target."""

    name: str
    libraries: tuple[str, ...]
    shared_libraries: tuple[str, ...]
    cubins: tuple[Cubin, ...]


@dataclass
class Graph:
    torch: str = ""
    """The version of PyTorch for the modules that link to it. Without one they are skipped."""
    providers: dict[arch.Arch, list[Module]] = field(default_factory=dict)
    skipped: dict[tuple[str, str], list[arch.Arch]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By the name of a module or generator and the reason, the providers that lack it."""
    _libraries: dict[Compile, list[Library]] = field(default_factory=lambda: defaultdict(list))

    @property
    def libraries(self) -> list[Library]:
        return [library for group in self._libraries.values() for library in group]

    @property
    def modules(self) -> list[Module]:
        return list(dict.fromkeys(each for held in self.providers.values() for each in held))

    def library(self, compile: Compile, gpu: arch.Gpu, image: arch.Image | None) -> Library:
        """Returns a library that gives the GPU this image, having added either if need be."""
        group = self._libraries[compile]
        library = next((each for each in group if not image or each.can_serve(gpu, image)), None)
        if not library:
            library = Library(_name(compile, len(group)), compile)
            group.append(library)
        if image:
            library.images[gpu] = image
        return library


def _digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:12]


def _name(compile: Compile, index: int) -> str:
    stem = re.sub(r"\W", "_", PurePosixPath(compile.source).stem)[:40]
    return f"{stem}_{_digest(compile.source, compile.id)}" + (f"_{index}" if index else "")


def _compiles(spec: Spec, gpu: arch.Gpu, with_torch: bool) -> dict[Compile, arch.Image | None]:
    """Returns each source with the image that the GPU would load from FlashInfer's own build."""
    compiles = {}
    for source, text in spec.commands.items():
        options = commands.compile_options(text, with_torch=with_torch)
        compile = Compile(commands.relative(source), options.flags, options.rdc)
        compiles[compile] = arch.best_image(options.images, gpu)
        if compile.is_cuda and not compiles[compile]:
            built = " ".join(map(str, options.images))
            raise UnbuildableError(f"it is built for {built}, which this GPU cannot run")
    return compiles


def _module(graph: Graph, spec: Spec, provider: arch.Arch) -> Module:
    if spec.obstacle:
        raise UnbuildableError(spec.obstacle)
    cubins = tuple(map(commands.cubin, spec.cubins))
    shared_libraries = commands.libraries(spec.link_flags)
    with_torch = "torch" in shared_libraries
    if with_torch and not graph.torch:
        raise UnbuildableError("it works with one version of PyTorch; set FLASHINFER_STOCK_TORCH")
    if "nccl" in shared_libraries and graph.torch != commands.TORCH_WITH_NCCL:
        raise UnbuildableError(f"it needs FLASHINFER_STOCK_TORCH={commands.TORCH_WITH_NCCL}")
    compiles = _compiles(spec, provider.gpu, with_torch)
    if not any(compiles.values()):
        compiles[NO_KERNELS] = arch.Image(provider, "cubin")
    libraries = [graph.library(each, provider.gpu, image) for each, image in compiles.items()]
    for library in libraries if with_torch else ():
        library.torch = graph.torch
    return Module(spec.name, tuple(each.name for each in libraries), shared_libraries, cubins)


def _torch_version(text: str) -> str:
    """Takes a version as `torch.__version__` spells it too."""
    version = ".".join(text.strip().split(".")[:2])
    locks = (lock.stem.split("_")[2:] for lock in LOCKS.glob("torch_headers_*.json"))
    pinned = [".".join(each) for each in sorted(locks, key=lambda each: int(each[1]))]
    if version and version not in pinned:
        raise StockError(f"FLASHINFER_STOCK_TORCH is {text!r}; use one of {', '.join(pinned)}")
    return version


def translate(
    catalogues: Mapping[arch.Arch, Catalogue], selected: Collection[str], torch: str = ""
) -> Graph:
    graph = Graph(_torch_version(torch))
    for provider, catalogue in sorted(catalogues.items()):
        graph.providers[provider] = []
        for failure in catalogue.failures.items():
            graph.skipped[failure].append(provider)
        for spec in (spec for spec in catalogue.specs if spec.name in selected):
            try:
                graph.providers[provider].append(_module(graph, spec, provider))
            except UnbuildableError as error:
                graph.skipped[spec.name, str(error)].append(provider)
    known = {spec.name for catalogue in catalogues.values() for spec in catalogue.specs}
    for name in sorted(set(selected) - known):
        graph.skipped[name, "FlashInfer's own wheels for these GPUs lack it"] += sorted(catalogues)
    return graph
