"""Answers ``import flashinfer``: with FlashInfer if it is installed, or else with this package.

A wheel holds this file as the top-level module ``flashinfer.py``. FlashInfer has no file of that
name, so installing or removing either distribution never touches the other.
"""

import importlib
import importlib.abc
import importlib.util
import runpy
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_NAME, _OURS = "flashinfer", "flashinfer_gemm"


def _candidates() -> Iterator[ModuleSpec | None]:
    """Yields all that the name could import, in Python's order. Editable installs add finders."""
    for finder in sys.meta_path:
        if finder is PathFinder:
            yield from (PathFinder.find_spec(_NAME, [entry]) for entry in sys.path)
        else:
            yield finder.find_spec(_NAME, None)


def _is_flashinfer(spec: ModuleSpec) -> bool:
    """Rules out this file, a folder that an uninstall left behind, and a checkout of ours."""
    if not spec.origin or spec.submodule_search_locations is None:
        return False
    return not Path(spec.origin).with_name("version.bzl").exists()


class _SecondNames(importlib.abc.Loader):
    """Gives a submodule its second name, where Python would run its source a second time."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_ours = name.startswith(f"{_NAME}.") and not name.endswith(".__main__")
        if is_ours and importlib.util.find_spec(name.replace(_NAME, _OURS, 1)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(name.replace(_NAME, _OURS, 1))


def bind() -> None:
    """Enters the right package in ``sys.modules``, whence the running import takes its result."""
    spec = next((each for each in _candidates() if each and _is_flashinfer(each)), None)
    if spec and spec.loader:
        sys.modules[_NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_NAME])
        return
    importlib.import_module(_OURS)
    for name in [name for name in sys.modules if name.partition(".")[0] == _OURS]:
        sys.modules[name.replace(_OURS, _NAME, 1)] = sys.modules[name]
    # The others wait until they are asked for, since some need packages that may be absent.
    sys.meta_path.insert(0, _SecondNames())


if __name__ in (_NAME, "__main__"):
    bind()
if __name__ == "__main__":
    runpy.run_module(_NAME, run_name="__main__", alter_sys=True)
