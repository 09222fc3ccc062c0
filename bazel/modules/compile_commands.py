"""Writes a compile_commands.json for csrc, in the words that clangd understands."""

from __future__ import annotations

import json
import sys
from typing import Any

from bazel.modules import spec
from bazel.pins import compilers, store
from bazel.pins.install import ensure
from cuda_rules import arch

# A portable kernel is shown as it is compiled for this one.
_PORTABLE = "9.0a"


def _cuda_flags(unit: spec.Unit) -> list[str]:
    target = arch.Arch.parse(unit.archs[0] if unit.archs else _PORTABLE)
    return [
        "-xcuda",
        f"--cuda-path={compilers.cuda()}",
        f"--cuda-gpu-arch=sm_{target.number}",
        "--cuda-host-only",
        "-Wno-unknown-cuda-version",
        f"-isystem{ensure('curand_13_x86_64')}/nvidia/cu13/include",  # For clang's CUDA wrapper.
    ]


def entries() -> list[dict[str, Any]]:
    modules = spec.read()
    gcc = compilers.gxx("x86_64").parents[1]
    common = [
        "clang++",
        "--target=x86_64-conda-linux-gnu",
        f"--gcc-toolchain={gcc}",
        f"--sysroot={gcc}/x86_64-conda-linux-gnu/sysroot",
        *(
            f"-isystem{path}"
            for name in ("c++", "c++/x86_64-*")
            for path in gcc.glob(f"lib/gcc/*/*/include/{name}")
        ),
        *modules.cxx_flags,
        *compilers.include_flags(),
        "-I.",
    ]
    units = {unit.label: unit for module in modules.modules for unit in module.units}
    return [
        {
            "directory": str(spec.ROOT),
            "file": source,
            "arguments": [
                *common,
                *(_cuda_flags(unit) if unit.cuda else []),
                *(f"-D{define}" for define in unit.defines),
                "-c",
                source,
            ],
        }
        for unit in units.values()
        for source in unit.srcs
    ]


if __name__ == "__main__":
    try:
        (spec.ROOT / "compile_commands.json").write_text(json.dumps(entries(), indent=2) + "\n")
    except store.FetchError as error:
        sys.exit(str(error))
