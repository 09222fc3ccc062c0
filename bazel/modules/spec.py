"""The package's reader of modules.json, for build tools that have no PyTorch.

Importing the package would import PyTorch, so its folder is entered as a package of another name
that has no `__init__`.
"""

import importlib
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING

ROOT = Path(__file__).parents[2]

if TYPE_CHECKING:
    from flashinfer_gemm.jit import spec as _reader
else:
    _package = sys.modules["_bare_package"] = types.ModuleType("_bare_package")
    _package.__path__ = [str(ROOT / "flashinfer")]
    _reader = importlib.import_module("_bare_package.jit.spec")

Module = _reader.ModuleSpec
Unit = _reader.Unit
read = _reader.read
