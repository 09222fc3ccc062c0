"""Stands Debian's rule sets in for the Bazel Central Registry."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from bazel.pins import store
from bazel.pins.install import ensure

_OVERLAY = Path(__file__).with_name("overlay")

# Each module's folder under usr/share/bazel.
_PACKAGED = {
    "bazel_features": "tools/features",
    "bazel_skylib": "tools/skylib",
    "platforms": "tools/platforms",
    "rules_cc": "rules/cc",
    "rules_java": "rules/java",
    "rules_license": "rules/license",
    "rules_proto": "rules/proto",
    "rules_python": "rules/python",
}

# Named by Bazel or by MODULE.bazel, not packaged, and never loaded by the default build.
_PLACEHOLDERS = ["apple_support", "buildozer", "protobuf", "rules_cuda", "zlib"]

# Files added to modules: Debian's rules_python lacks the program behind `py_wheel`.
_ADDED = {
    "rules_python/tools/BUILD.bazel": "wheelmaker.BUILD",
    "rules_python/tools/wheelmaker.py": "wheelmaker.py",
    "rules_cuda/cuda/BUILD.bazel": "rules_cuda.BUILD",
    "rules_cuda/cuda/defs.bzl": "rules_cuda.bzl",
}


def bazelrc() -> Path:
    """Returns a bazelrc that overrides every module and leaves the registry empty."""
    packages = ensure("rule_sets")
    sources = [Path(__file__), *(_OVERLAY / name for name in _ADDED.values())]
    key = [bytes(packages), *(path.read_bytes() for path in sources)]
    return store.cached("modules", key, lambda folder: _assemble(packages, folder)) / "bazelrc"


def _assemble(packages: Path, folder: Path) -> None:
    for module, source in _PACKAGED.items():
        shutil.copytree(packages / "usr/share/bazel" / source, folder / module, symlinks=True)
    for module in _PLACEHOLDERS:
        (folder / module).mkdir()
        (folder / module / "MODULE.bazel").write_text(f'module(name = "{module}")\n')
    for path, name in _ADDED.items():
        (folder / path).parent.mkdir(exist_ok=True)
        shutil.copyfile(_OVERLAY / name, folder / path)

    (folder / "registry").mkdir()
    options = [f"--registry={(folder / 'registry').as_uri()}"]
    options += [
        f"--override_module={name}={folder / name}" for name in [*_PACKAGED, *_PLACEHOLDERS]
    ]
    (folder / "bazelrc").write_text("".join(f"common {shlex.quote(o)}\n" for o in options))
