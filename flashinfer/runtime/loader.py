"""Chooses the library that serves a module on a GPU, and loads it."""

from __future__ import annotations

import functools
import platform
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from flashinfer_gemm import arch, env
from flashinfer_gemm.images import loaded_image
from flashinfer_gemm.jit import JITError, MissingJITCacheError, spec
from flashinfer_gemm.jit.build import Build
from flashinfer_gemm.jit.errors import CutlassError
from flashinfer_gemm.jit.toolchain import Toolchain, find_toolchain
from flashinfer_gemm.runtime import driver
from flashinfer_gemm.runtime.providers import Installed, Library, find_installed
from flashinfer_gemm.version import __version__

if TYPE_CHECKING:
    import tvm_ffi


@dataclass(frozen=True)
class Choice:
    """Where a module comes from on one GPU. It is false if nothing can serve that GPU."""

    source: str | None = None  # A provider's name, or "JIT".
    path: Path | None = None
    images: dict[str, arch.Image] = field(default_factory=dict)  # By cuda_library.
    passed_over: list[str] = field(default_factory=list)  # Why each other source was not taken.
    build: Build | None = None

    def __bool__(self) -> bool:
        return self.source is not None


class Loader:
    """Takes each module from the provider with the best image for a GPU, or else from the JIT."""

    def __init__(self, installed: Installed) -> None:
        self.installed = installed
        self._choices: dict[tuple[str, arch.Gpu], Choice] = {}
        self._modules: dict[Path, tvm_ffi.Module] = {}
        self._faults: dict[Path, str | None] = {}

    def choose(self, module: str, gpu: arch.Gpu) -> Choice:
        """Decides where a module comes from, without compiling or loading anything."""
        if (module, gpu) not in self._choices:
            self._choices[module, gpu] = self._choose(module, gpu)
        return self._choices[module, gpu]

    def load(self, module: str, gpu: arch.Gpu) -> tvm_ffi.Module:
        """Returns the module for a GPU, compiling it if that is the choice."""
        import tvm_ffi

        while True:
            choice = self.choose(module, gpu)
            if choice.path is None:
                raise MissingJITCacheError(self._explain(module, gpu, choice))
            if choice.path in self._modules:
                return self._modules[choice.path]
            if choice.build:
                self._modules[choice.path] = tvm_ffi.load_module(choice.build.run())
                continue
            try:
                self._modules[choice.path] = tvm_ffi.load_module(choice.path)
            except RuntimeError as error:
                self._set_aside(choice.path, f"{choice.path} does not load: {error}".strip())
                self._choices.pop((module, gpu), None)

    @functools.cached_property
    def _toolchain(self) -> Toolchain:
        toolchain = find_toolchain()
        if reason := driver.too_old_for(toolchain.toolkit.major):
            raise JITError(reason)
        return toolchain

    def _set_aside(self, path: Path, fault: str) -> None:
        self._faults[path] = fault
        warnings.warn(f"{fault}; it is skipped", RuntimeWarning, stacklevel=2)

    def _fault(self, library: Library) -> str | None:
        if library.path not in self._faults:
            if damage := library.damage():
                self._set_aside(library.path, damage)
            self._faults.setdefault(library.path, None)
        return self._faults[library.path]

    def _choose(self, module: str, gpu: arch.Gpu) -> Choice:
        module_spec = spec.modules().get(module)
        if module_spec is None:
            raise ValueError(f"module must be one of {', '.join(spec.modules())}, not {module!r}")
        if not module_spec.is_written_for(gpu):
            return Choice(passed_over=[f"its kernels are written for {module_spec.requirement}"])
        passed_over = list(self.installed.skipped)
        suitable = []
        for provider in self.installed.providers:
            library = provider.libraries.get(module)
            if library is None:
                passed_over.append(f"{provider.name} does not hold it")
                continue
            images = {}
            for label, built in library.kernels.items():
                if (image := loaded_image(built, gpu)) is None:
                    names = " ".join(map(str, built)) or "no image"
                    passed_over.append(
                        f"{provider.name} has {names} for {label}; none serves {gpu}"
                    )
                    break
                images[label] = image
            else:
                suitable.append((provider.name, library, images))

        # A library is as good as its worst image.
        suitable.sort(key=lambda each: sorted(map(arch.preference, each[2].values())), reverse=True)
        for rank, (name, library, images) in enumerate(suitable):
            if fault := self._fault(library):
                passed_over.append(fault)
                continue
            passed_over += [f"{other} has no better image" for other, _, _ in suitable[rank + 1 :]]
            return Choice(name, library.path, images, passed_over)

        if env.flag("FLASHINFER_DISABLE_JIT"):
            return Choice(passed_over=[*passed_over, "FLASHINFER_DISABLE_JIT turns the JIT off"])
        try:
            build = Build(module_spec, gpu, self._toolchain)
        except JITError as error:
            if isinstance(error, CutlassError):  # Slower kernels take over, so no call would fail.
                warnings.warn(f"{module} is left out: {error}", RuntimeWarning, stacklevel=2)
            return Choice(passed_over=[*passed_over, f"the JIT cannot build it: {error}"])
        return Choice("JIT", build.library, build.images, passed_over, build)

    def _explain(self, module: str, gpu: arch.Gpu, choice: Choice) -> str:
        lines = [f"No {module} module serves this GPU (compute capability {gpu}):"]
        lines += [f"  - {reason}" for reason in choice.passed_over]
        if spec.modules()[module].is_written_for(gpu):
            installed = [
                f"{provider.name} ({' '.join(provider.architectures)})"
                for provider in self.installed.providers
            ]
            cuda = f"CUDA {torch.version.cuda.partition('.')[0]}" if torch.version.cuda else "CUDA"
            lines += [
                f"Usable wheels installed: {', '.join(installed) or 'none'}.",
                f"Install a flashinfer-gemm-jit-cache {__version__} wheel for {platform.machine()} "
                f"and {cuda} that covers {gpu}, or let the JIT compile the module.",
            ]
        return "\n".join(lines)


@functools.cache
def default_loader() -> Loader:
    """Returns the loader that the operators share."""
    if names := env.without_effect():
        message = f"flashinfer-gemm ignores {', '.join(names)}, which only FlashInfer reads"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Loader(find_installed())
