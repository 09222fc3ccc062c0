"""Finds the prebuilt kernels. A provider is a folder of modules with a manifest."""

from __future__ import annotations

import json
import os
import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

# This file also serves FlashInfer's own package, as `flashinfer_jit_cache`.
_DISTRIBUTION = __name__.replace("_", "-")
_GROUP = __name__.removesuffix("_jit_cache") + ".jit_cache.providers"

__version__ = metadata.version(_DISTRIBUTION)

_SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Provider:
    """A manifest. Each module is `<jit_cache_dir>/<module>/<module>.so`."""

    provider_id: str
    distribution: str
    version: str
    jit_cache_dir: Path
    cuda_architectures: list[str]
    modules: list[str]
    toolkit: str
    cpu: str
    libraries: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Provider:
        manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
        if (schema := manifest.pop("schema_version")) != _SCHEMA_VERSION:
            raise ValueError(f"its schema_version is {schema}, not {_SCHEMA_VERSION}")
        return cls(jit_cache_dir=folder / "jit_cache", **manifest)


def get_jit_cache_providers() -> list[Provider]:
    """Returns the installed providers, with a warning for each that has to be skipped."""
    switch = os.environ.get("FLASHINFER_DISABLE_VERSION_CHECK", "")
    any_version = switch.strip().lower() in ("1", "true", "yes", "on")
    providers = []
    entry_points = metadata.entry_points(group=_GROUP)
    for entry_point in sorted(entry_points, key=lambda each: each.name):
        try:
            provider = entry_point.load()()
        except Exception as error:  # One damaged wheel must not hide the others.
            reason = f"its manifest is broken ({error!r})"
        else:
            if any_version or provider.version == __version__:
                providers.append(provider)
                continue
            reason = f"it is version {provider.version} and {_DISTRIBUTION} is {__version__}"
        warnings.warn(
            f"provider {entry_point.name} is skipped: {reason}", RuntimeWarning, stacklevel=2
        )
    return providers
