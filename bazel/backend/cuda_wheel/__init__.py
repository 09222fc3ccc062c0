"""A PEP 517 backend: hatchling packs the Python files and metadata, and Bazel adds the modules."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.build import build_sdist
from hatchling.builders.wheel import WheelBuilder

from . import settings

__all__ = ["build_sdist", "build_wheel"]

_HERE = Path(__file__).parent
_MODULE = _HERE / "module"


def _run_bazel(chosen: Mapping[str, str], scratch: Path) -> Path:
    """Builds the project's `cuda_wheel`, and leaves neither a server nor a file behind."""
    if not Path("MODULE.bazel").is_file():
        sys.exit('cuda-wheel: add a MODULE.bazel that says bazel_dep(name = "flashinfer_bazel")')
    rc_files = [f"--bazelrc={path}" for path in [_HERE / "bazelrc", *Path.cwd().glob(".bazelrc")]]
    startup = [f"--output_base={scratch / 'output'}", "--noworkspace_rc", *rc_files]
    bazel = [sys.executable, str(_MODULE / "bazelw"), *startup]
    options = [f"--override_module=flashinfer_bazel={_MODULE}", f"--symlink_prefix={scratch}/"]
    try:
        build = [*bazel, "build", *options, *settings.bazel_options(chosen), "--", chosen["target"]]
        if subprocess.run(build, check=False).returncode:
            sys.exit("cuda-wheel: the build failed; the cause is above")
    finally:
        subprocess.run([*bazel, "shutdown"], check=False, capture_output=True)
    wheels = list((scratch / "bin" / chosen["target"].replace(":", "/").lstrip("/")).glob("*.whl"))
    if len(wheels) != 1:
        sys.exit(
            f"cuda-wheel: {chosen['target']} made {len(wheels)} wheels and pip takes one; "
            "it must be a cuda_wheel without split, written like //package:name"
        )
    return wheels[0]


def _combine(pure: Path, native: Path, folder: Path) -> str:
    sys.path.insert(0, str(_MODULE))
    from cuda_rules.wheel import archive

    (payload, info), (modules, native_info) = archive.members(pure), archive.members(native)
    fields = archive.read(native_info["METADATA"]).partition(b"\n\n")[0].splitlines()
    own, _, description = archive.read(info["METADATA"]).partition(b"\n\n")
    # The modules' needs, such as their version of PyTorch, join those of pyproject.toml.
    needs = [field for field in fields if field.startswith(b"Requires-Dist:")]
    info["METADATA"] = b"\n".join([own.rstrip(b"\n"), *needs, b"", description])
    name = "-".join([*pure.name.split("-")[:2], *native.name.split("-")[2:]])
    archive.write(folder / name, {**payload, **modules}, info)
    return name


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    builder = WheelBuilder(str(Path.cwd()))
    table = builder.raw_config.get("tool", {}).get("cuda-wheel", {})
    chosen = settings.read(table, config_settings or {})
    with TemporaryDirectory() as scratch:
        pure = next(builder.build(directory=scratch, versions=["standard"]))
        return _combine(Path(pure), _run_bazel(chosen, Path(scratch)), Path(wheel_directory))
