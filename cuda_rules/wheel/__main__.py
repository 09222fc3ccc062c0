"""Adds modules and metadata to what `py_wheel` has packed, and audits the wheel.

The releases of rules_python differ in every byte that they write, and the older ones know few
fields. So only the names and contents of the files are taken from their archive.
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from cuda_rules import arch
from cuda_rules.audit.__main__ import main as audit
from cuda_rules.audit.library import read as read_library
from cuda_rules.audit.symbols import PYTHON_API
from cuda_rules.wheel import archive, metadata
from cuda_rules.wheel.metadata import WheelError

_Files = Iterator[tuple[str, archive.Content]]


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2, sort_keys=True) + "\n").encode()


def _manifest(draft: dict[str, Any]) -> bytes:
    for library in draft["libraries"].values():
        content = Path(library.pop("path")).read_bytes()
        library.update(size=len(content), sha256=hashlib.sha256(content).hexdigest())
    return _json(draft)


def _loader(folder: str, about: dict[str, Any]) -> _Files:
    """The loader takes the architecture model along, so that the wheel needs no other."""
    source = Path(__file__).with_name("loader.py").read_bytes()
    own_model = source.replace(b"from cuda_rules import arch", b"from . import _arch as arch")
    yield f"{folder}/__init__.py", own_model
    yield f"{folder}/parts.json", _json(about)
    for path in Path(arch.__file__).parent.glob("*.*"):
        yield f"{folder}/_arch/{path.name}", path


def _added(spec: dict[str, Any]) -> _Files:
    yield from ((name, Path(path)) for name, path in spec["files"])
    if spec["manifest"]:
        yield spec["manifest"]["path"], _manifest(spec["manifest"]["draft"])
    if spec["loader"]:
        yield from _loader(spec["loader"]["folder"], spec["loader"]["about"])


def _check_free_of_python(spec: dict[str, Any]) -> None:
    """A source can include Python.h without a binding, and then the tag would fit every Python."""
    for name, path in spec["for_any_python"]:
        symbols = read_library(Path(path), name, inside=False).undefined
        if used := [symbol for symbol in symbols if re.fullmatch(PYTHON_API, symbol)]:
            raise WheelError(
                f"{name} calls {used[0]}, but no binding says for which Python; add "
                "@flashinfer_bazel//cuda_rules/extensions:python or :python_abi3 to its deps"
            )


def _write(spec: dict[str, Any], output: Path) -> None:
    packed, packed_info = archive.members(Path(spec["python_wheel"]))
    payload = {} if spec["is_part"] else packed
    for name, content in _added(spec):
        if name in payload:
            raise WheelError(f"two files would be installed as {name}; rename or leave out one")
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise WheelError(f"{name} would be installed outside site-packages")
        payload[name] = content

    info = {name: each for name, each in packed_info.items() if name.startswith("licenses/")}
    licenses = sorted(name.removeprefix("licenses/") for name in info)
    info["METADATA"] = metadata.core(spec["metadata"], licenses)
    if spec["entry_points"]:
        info["entry_points.txt"] = metadata.entry_points(spec["entry_points"])
    archive.write(output, payload, info)


def _write_report(path: str, checks: list[str], modules: dict[str, str]) -> None:
    """Gathers what the audit of each module has reported, under the module's path in the wheel."""
    with Path(path).open("w") as report:
        for name, findings in modules.items():
            for line in Path(findings).read_text().splitlines():
                check, _, text = line.partition(": [")[2].partition("]")
                if check in checks:
                    report.write(f"{name}: [{check}]{text}\n")


def _required_modules(spec: dict[str, Any]) -> list[str]:
    if not spec["required_by_gpu"]:
        return []
    by_gpu = json.loads(Path(spec["required_by_gpu"]).read_text())
    return [module for gpu in spec["gpus"] for module in by_gpu.get(gpu, [])]


def main(spec_file: str, output: str, *audit_options: str) -> int:
    spec = json.loads(Path(spec_file).read_text())
    try:
        _check_free_of_python(spec)
        _write(spec, Path(output))
    except WheelError as error:
        print(f"cuda_wheel: {error}", file=sys.stderr)
        return 1
    if spec["report"]:
        _write_report(**spec["report"])
    required = [f"--require-module={module}" for module in _required_modules(spec)]
    if status := audit([output, "--quiet", *required, *audit_options]):
        Path(output).unlink()
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
