"""Reads bundles.toml. Unlike installing, this needs Python 3.11."""

from __future__ import annotations

from pathlib import Path
from typing import Any

_CPUS = ("aarch64", "x86_64")


def read() -> dict[str, dict[str, Any]]:
    """Returns the bundles by name, with those that `each_cpu` and `on_aarch64` stand for."""
    import tomllib

    bundles: dict[str, dict[str, Any]] = {}
    for name, bundle in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        if (changes := bundle.pop("on_aarch64", None)) is not None:
            bundles[f"{name}_on_aarch64"] = {**bundle, "cpu": "aarch64", **changes}
        if bundle.pop("each_cpu", False):
            bundles |= {f"{name}_{cpu}": {**bundle, "cpu": cpu} for cpu in _CPUS}
        else:
            bundles[name] = bundle
    return bundles
