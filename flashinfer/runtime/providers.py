"""The prebuilt modules that ``flashinfer-gemm-jit-cache`` wheels have installed."""

import importlib.metadata
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from flashinfer_gemm import arch, env
from flashinfer_gemm.jit.cache import sha256
from flashinfer_gemm.runtime import driver
from flashinfer_gemm.version import __version__


@dataclass(frozen=True)
class Library:
    """One module of one provider, as its manifest describes it."""

    path: Path
    size: int
    sha256: str
    kernels: dict[str, list[arch.Image]]

    def damage(self) -> str | None:
        """Says how the file differs from its manifest. Loading a truncated one would be fatal."""
        try:
            if (size := self.path.stat().st_size) != self.size:
                return f"{self.path} has {size} bytes, not the {self.size} of its manifest"
            if sha256(self.path) != self.sha256:
                return f"{self.path} does not have the checksum of its manifest"
        except OSError as error:
            return f"{self.path} cannot be read: {error.strerror}"
        return None


@dataclass(frozen=True)
class Provider:
    """A folder of modules from one wheel."""

    name: str
    architectures: list[str]
    libraries: dict[str, Library]


@dataclass(frozen=True)
class Installed:
    """The providers that suit this package and this PyTorch, and why any others do not."""

    providers: list[Provider]
    skipped: list[str]


def _mismatch(entry: Any) -> str | None:
    if entry.version.partition("+")[0] != __version__ and not env.flag(
        "FLASHINFER_DISABLE_VERSION_CHECK"
    ):
        return f"flashinfer-gemm is version {__version__}"
    cuda = torch.version.cuda
    if cuda and cuda.partition(".")[0] != entry.toolkit.partition(".")[0]:
        return f"it is built for CUDA {entry.toolkit} and PyTorch for CUDA {cuda}"
    return driver.too_old_for(arch.Toolkit.parse(entry.toolkit).major)


def _outdated() -> list[str]:
    """Version 0.1.0 named its wheels as FlashInfer does, whose own have later versions."""
    try:
        version = importlib.metadata.version("flashinfer-jit-cache")
    except importlib.metadata.PackageNotFoundError:
        return []
    if version.partition("+")[0] != "0.1.0":
        return []
    return [
        f"flashinfer-jit-cache {version} is skipped: it belongs to flashinfer-gemm 0.1.0. "
        "Uninstall it and any flashinfer-jit-cache-sm* wheels of that version, and install "
        f"flashinfer-gemm-jit-cache {__version__}"
    ]


def _read(name: str, entry: Any) -> Provider:
    libraries = {
        module: Library(
            Path(entry.jit_cache_dir, module, f"{module}.so"),
            library["size"],
            library["sha256"],
            {
                label: [arch.Image.parse(image) for image in images]
                for label, images in library["kernels"].items()
            },
        )
        for module, library in entry.libraries.items()
    }
    return Provider(name, list(entry.cuda_architectures), libraries)


def find_installed() -> Installed:
    """Reads the installed providers, with a warning for each that has to be skipped."""
    skipped = _outdated()
    entries = []
    try:
        import flashinfer_gemm_jit_cache

        entries = list(flashinfer_gemm_jit_cache.get_jit_cache_providers())
    except Exception as error:  # Whatever another distribution's code raises, the JIT remains.
        if not isinstance(error, ModuleNotFoundError) or error.name != "flashinfer_gemm_jit_cache":
            skipped.append(f"flashinfer_gemm_jit_cache is skipped: {error!r}")

    providers = []
    for entry in entries:
        name = f"{entry.distribution} {entry.version}"
        try:
            if reason := _mismatch(entry):
                skipped.append(f"{name} is skipped: {reason}")
            else:
                providers.append(_read(name, entry))
        except (AttributeError, KeyError, TypeError, arch.ArchError) as error:
            skipped.append(f"{name} is skipped: its manifest is broken ({error!r})")
    for message in skipped:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Installed(providers, skipped)
