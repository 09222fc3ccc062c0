"""Supplies the rule sets on hosts that may not reach the Bazel Central Registry."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from bazel.bootstrap import builtin_rules
from bazel.bootstrap.project import Project
from bazel.pins import debian, install, store

VARIABLE = "FLASHINFER_BAZEL_RULES"

_OVERLAY = Path(__file__).with_name("overlay")

# Each module's folder under usr/share/bazel in Debian's packages.
_SUPPLIED = {
    "bazel_skylib": "tools/skylib",
    "platforms": "tools/platforms",
    "rules_cc": "rules/cc",
    "rules_license": "rules/license",
    "rules_python": "rules/python",
}

# Named by Bazel or by MODULE.bazel, and never loaded by the default build.
_PLACEHOLDERS = [
    "apple_support",
    "buildozer",
    "protobuf",
    "rules_cuda",
    "rules_java",
    "rules_proto",
    "zlib",
]

# Files added to modules: Debian's rules_python lacks the program behind `py_wheel`.
_ADDED = {
    "rules_python/tools/BUILD.bazel": "wheelmaker.BUILD",
    "rules_python/tools/wheelmaker.py": "wheelmaker.py",
    "rules_cuda/cuda/BUILD.bazel": "rules_cuda.BUILD",
    "rules_cuda/cuda/defs.bzl": "rules_cuda.bzl",
}


def source(project: Project) -> str:
    """Returns where the rule sets come from: `registry`, `debian` or `builtin`."""
    choice = os.environ.get(VARIABLE, "").strip().lower()
    if choice not in ("", "builtin", "debian", "registry"):
        raise store.FetchError(f"{VARIABLE} is {choice!r}; use registry, debian or builtin")
    if choice:
        return choice
    needs_more = project.versions.keys() - _SUPPLIED or not project.names_this_module
    if not debian.is_host() or (project.is_outside and needs_more):
        return "registry"
    choice = _debian_or_builtin()
    if project.is_outside:
        store.say(_notice(project, choice))
    return choice


def _debian_or_builtin() -> str:
    """Tries once on each machine to install Debian's packages, and remembers the outcome."""

    def choose(folder: Path) -> None:
        try:
            install.ensure("rule_sets")
        except store.FetchError as error:
            store.say(f"Debian's rule sets cannot be installed: {error}")
            store.say(f"using the built-in ones from now on; {VARIABLE}=debian tries again")
            (folder / "builtin").touch()

    chosen = store.cached("rule_sets_source", [install.lock_text("rule_sets")], choose)
    return "builtin" if (chosen / "builtin").exists() else "debian"


def _notice(project: Project, choice: str) -> str:
    names = [f"{name} {version}".strip() for name, version in sorted(project.versions.items())]
    asked = f" ({', '.join(names)})" if names else ""
    kind = "Debian's older rule sets" if choice == "debian" else "small built-in rule sets"
    return (
        f"{kind} take the place of the registry's{asked}; set {VARIABLE}=registry to use those, "
        f"or {VARIABLE}={choice} to hide this notice"
    )


def bazelrc(choice: str, project: Project, install_base: Path) -> Path:
    """Returns a bazelrc that overrides the modules that the project does not override itself.

    The project's registries stay as they are, and Bazel asks them only for further modules.
    """
    origin = install.ensure("rule_sets") if choice == "debian" else install_base
    # A project that names one of the placeholders means to load it.
    wanted = project.overridden | (project.versions.keys() if project.is_outside else set())
    names = [name for name in _SUPPLIED if name not in project.overridden]
    names += [name for name in _PLACEHOLDERS if name not in wanted]

    def assemble(folder: Path) -> None:
        (_from_debian if choice == "debian" else builtin_rules.assemble)(origin, folder)
        for module in _PLACEHOLDERS:
            (folder / module).mkdir()
            (folder / module / "MODULE.bazel").write_text(f'module(name = "{module}")\n')
        for path, name in _ADDED.items():
            (folder / path).parent.mkdir(exist_ok=True)
            shutil.copyfile(_OVERLAY / name, folder / path)
        options = (shlex.quote(f"--override_module={name}={folder / name}") for name in names)
        (folder / "bazelrc").write_text("".join(f"common {option}\n" for option in options))

    sources = [
        Path(__file__),
        Path(builtin_rules.__file__),
        *map(_OVERLAY.joinpath, _ADDED.values()),
    ]
    sources += sorted(builtin_rules.FILES.rglob("*.bzl"))
    key = [bytes(origin), *map(str.encode, names), *map(Path.read_bytes, sources)]
    return store.cached("modules", key, assemble) / "bazelrc"


def _from_debian(packages: Path, folder: Path) -> None:
    for module, path in _SUPPLIED.items():
        shutil.copytree(packages / "usr/share/bazel" / path, folder / module, symlinks=True)
    # This release would name a wheel of version 1.0+cu130 with 1.0_cu130, which pip refuses.
    rule = folder / "rules_python/python/private/py_wheel.bzl"
    rule.write_text(rule.read_text().replace("_escape_filename_segment(version),", "version,"))
