"""Rule sets that need nothing but the pinned Bazel, for when Debian no longer serves its own.

Bazel 7 holds the C++ and Python rules and the `platforms` module itself, so most files only pass
its names on. The others are in the folder `builtin`.
"""

from __future__ import annotations

import shutil
from pathlib import Path

FILES = Path(__file__).with_name("builtin")

_CC = ["cc_binary", "cc_import", "cc_library", "cc_shared_library", "cc_test", "cc_toolchain"]
_PYTHON = ["py_binary", "py_library", "py_runtime", "py_test"]

_EXPORTS = {
    "rules_cc/cc/defs.bzl": [*_CC, "CcInfo", "cc_common"],
    "rules_cc/cc/action_names.bzl": ["ACTION_NAMES"],
    "rules_cc/cc/common/cc_common.bzl": ["cc_common"],
    "rules_cc/cc/common/cc_info.bzl": ["CcInfo"],
    "rules_python/python/defs.bzl": [*_PYTHON, "PyInfo", "PyRuntimeInfo", "py_runtime_pair"],
    **{f"rules_cc/cc/{rule}.bzl": [rule] for rule in _CC},
    **{f"rules_python/python/{rule}.bzl": [rule] for rule in _PYTHON},
}

_PLATFORMS_MODULE = """\
module(name = "platforms")
bazel_dep(name = "rules_license")
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
"""


def assemble(install_base: Path, folder: Path) -> None:
    """Writes a folder for each rule set."""
    shutil.copytree(FILES, folder, dirs_exist_ok=True)
    for path, names in _EXPORTS.items():
        lines = [f"{n} = {'native' if n in _CC + _PYTHON else 'own'}.{n}\n" for n in names]
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text('load("//:own.bzl", "own")\n' + "".join(lines))
    for module in folder.iterdir():
        (module / "MODULE.bazel").write_text(f'module(name = "{module.name}")\n')
    for source in list(folder.rglob("*.bzl")):
        source.with_name("BUILD.bazel").touch()

    shutil.copytree(install_base / "platforms", folder / "platforms")
    (folder / "platforms/MODULE.bazel").write_text(_PLATFORMS_MODULE)
