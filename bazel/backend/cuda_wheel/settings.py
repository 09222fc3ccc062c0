"""What to build for: pip's `-C` options, then the environment, then `[tool.cuda-wheel]`."""

from __future__ import annotations

import os
import platform
import re
import shlex
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_RULES = "@flashinfer_bazel//"
_FLAGS = {"archs": "archs", "cuda": "toolkit", "python": "python_version", "torch": "torch_version"}
_KEYS = [*_FLAGS, "bazel-options", "cpu", "target"]


def _installed_torch() -> dict[str, str]:
    """As with torch.utils.cpp_extension, a build that can see PyTorch is for that PyTorch."""
    if not (spec := find_spec("torch")) or not spec.origin:
        return {}
    folder = Path(spec.origin).parent
    text = (folder / "version.py").read_text(encoding="utf-8")
    found = dict(re.findall(r"^(__version__|cuda)\b.*= '(\d+\.\d+)", text, re.MULTILINE))
    major, _, minor = found.get("cuda", "").partition(".")
    cuda = {"cuda": "12.8" if int(minor) >= 8 else "12.6"} if major == "12" else {}
    return {"torch": found["__version__"], "torch-folder": str(folder), **cuda}


def read(table: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, str]:
    """Returns the settings, each as text."""
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip()
    given = {**table, **({"archs": listed} if listed else {}), **options}
    python = "{}.{}".format(*sys.version_info)
    settings = {"cpu": platform.machine(), "python": python, "target": "//:wheel"}
    settings.update(_installed_torch())
    for key, value in given.items():
        if key not in _KEYS:
            sys.exit(f"cuda-wheel: there is no setting {key!r}; there are {', '.join(_KEYS)}")
        words = value if isinstance(value, list) else [value]
        if not all(isinstance(word, str) for word in words):
            sys.exit(f"cuda-wheel: write {key} in quotes, since TOML reads 2.10 as the number 2.1")
        settings[key] = (
            shlex.join(words) if key == "bazel-options" and words is value else " ".join(words)
        )
    for key in {"python", "torch"} & settings.keys():
        settings[key] = ".".join(settings[key].strip().split(".")[:2])
    if settings["cpu"] not in ("x86_64", "aarch64"):
        sys.exit(f"cuda-wheel: cpu is {settings['cpu']!r}; use x86_64 or aarch64")
    return settings


def bazel_options(settings: Mapping[str, str]) -> list[str]:
    """Spells the settings for `bazel build`."""
    return [
        f"--platforms={_RULES}bazel/platforms:{settings['cpu']}",
        *(
            f"--{_RULES}cuda_rules:{_FLAGS[key]}={settings[key]}"
            for key in _FLAGS
            if key in settings
        ),
        *(
            [f"--repo_env=CUDA_RULES_TORCH={settings['torch-folder']}"]
            if "torch-folder" in settings
            else []
        ),
        *shlex.split(settings.get("bazel-options", "")),
    ]
