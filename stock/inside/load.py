"""Loads a module as FlashInfer does, and writes what it adds to a wheel and to its packing time."""

from __future__ import annotations

import argparse
import ctypes
import json
import sys
import time
from importlib import import_module
from pathlib import Path

from bazel.pins.install import ensure
from cuda_rules.wheel import archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("module", type=Path)
    parser.add_argument("needed", nargs="*", help="libraries to load first")
    args = parser.parse_args()
    for path in args.needed:
        ctypes.CDLL(path)
    import_module("tvm_ffi").load_module(str(args.module))

    sys.path.append(str(ensure("audit_libraries")))
    audit = import_module("cuda_rules.audit.__main__").main
    wheel, start = Path("a-1-py3-none-linux_x86_64.whl"), time.process_time()
    archive.write(wheel, {args.module.name: args.module}, {})
    audit([str(wheel), "--quiet"])
    args.output.write_text(json.dumps([wheel.stat().st_size, time.process_time() - start]))


if __name__ == "__main__":
    main()
