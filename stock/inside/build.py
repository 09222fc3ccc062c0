"""Builds some modules for one architecture with FlashInfer's own ninja build, into a zip file."""

from __future__ import annotations

import argparse
import json
import shutil
from importlib import import_module
from pathlib import Path

from stock.inside.generators import default_specs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", type=Path, help="a JSON list of names")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    # As in FlashInfer's own build of its wheels, these paths do not hold the version.
    folders = {"FLASHINFER_GEN_SRC_DIR": "generated", "FLASHINFER_JIT_DIR": "cached_ops"}
    vars(import_module("flashinfer.jit.env")).update(
        {k: Path.cwd() / v for k, v in folders.items()}
    )

    names = json.loads(args.modules.read_text())
    specs = [spec for spec in default_specs()[0] if spec.name in names]
    aot = import_module("flashinfer.aot")
    aot.build_jit_specs(specs, skip_prebuilt=False)
    aot.copy_built_kernels(specs, Path("jit_cache"))
    shutil.make_archive(str(args.output.with_suffix("")), "zip", base_dir="jit_cache")


if __name__ == "__main__":
    main()
