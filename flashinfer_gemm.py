"""Makes a checkout's folder `flashinfer` importable as `flashinfer_gemm`. No wheel holds this."""

import importlib.util
import runpy
import sys
from pathlib import Path

_source = Path(__file__).with_name("flashinfer") / "__init__.py"
_spec = importlib.util.spec_from_file_location("flashinfer_gemm", _source)
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_spec.name])

if __name__ == "__main__":
    runpy.run_module(_spec.name, run_name="__main__")
