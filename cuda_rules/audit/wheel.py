"""Audits a wheel: each library in it, its manifests and its size."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from cuda_rules import arch
from cuda_rules.audit import checks, library, report
from cuda_rules.audit.errors import Finding, UnreadableError

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_CPU_TAG = re.compile(r"linux\w*?_(x86_64|aarch64)\.whl$")


def _read_libraries(wheel: zipfile.ZipFile) -> Iterator[library.Library]:
    for name in sorted(filter(_LIBRARY.fullmatch, wheel.namelist())):
        with TemporaryDirectory() as scratch:
            yield library.read(Path(wheel.extract(name, scratch)), name)


def _claims(entry: dict[str, Any], expected: checks.Expected) -> checks.Expected:
    return replace(
        expected,
        images=[[arch.Image.parse(name) for name in names] for names in entry["kernels"].values()],
        gpus=[arch.Arch.parse(gpu).gpu for gpu in entry["gpus"]],
        pdl=entry["pdl"],
    )


def _check_manifest(
    name: str,
    manifest: dict[str, Any],
    libraries: Sequence[library.Library],
    expected: dict[str, checks.Expected],
) -> Iterator[Finding]:
    """Compares a provider's manifest with the libraries beside it, and notes what it claims."""
    folder = PurePosixPath(name).parent
    held = {
        PurePosixPath(each.name).stem: each
        for each in libraries
        if folder in PurePosixPath(each.name).parents
    }
    for module in sorted(set(manifest["modules"]) ^ set(held)):
        state = (
            "is in the wheel but not listed" if module in held else "is listed but not in the wheel"
        )
        yield Finding("manifest", name, f"module {module} {state}")
    for module, entry in manifest.get("libraries", {}).items():
        if module in held:
            expected[held[module].name] = _claims(entry, expected[held[module].name])
            if (entry["size"], entry["sha256"]) != (held[module].size, held[module].sha256):
                yield Finding("manifest", name, f"module {module} is not the file that was listed")
    for tag in manifest["cuda_architectures"]:
        if not any(each.weakest_image(arch.Arch.parse(tag).gpu) for each in held.values()):
            yield Finding("gpu", name, f"it lists {tag}, but no module runs on that GPU")


def _over_budget(size: int, budget: int, libraries: Sequence[library.Library]) -> str:
    modules = Counter({PurePosixPath(each.name).stem: each.size for each in libraries})
    largest = [
        ", ".join(f"{name} ({report.size_name(size)})" for name, size in sizes.most_common(3))
        for sizes in (modules, report.image_sizes(libraries))
    ]
    return (
        f"it has {size} bytes and its budget is {budget}; "
        f"the largest modules are {largest[0]} and the largest architectures {largest[1]}"
    )


def audit(
    path: Path, default: checks.Expected, required: Sequence[str], budget: int
) -> tuple[list[library.Library], list[Finding]]:
    """Returns a wheel's libraries and all that is wrong with it."""
    if not default.cpu and (tag := _CPU_TAG.search(path.name)):
        default = replace(default, cpu=tag[1])
    findings: list[Finding] = []
    try:
        with zipfile.ZipFile(path) as wheel:
            libraries = list(_read_libraries(wheel))
            expected = {each.name: default for each in libraries}
            for name in wheel.namelist():
                if PurePosixPath(name).name == "manifest.json":
                    try:
                        manifest = json.loads(wheel.read(name))
                        if "cuda_architectures" in manifest:
                            findings += _check_manifest(name, manifest, libraries, expected)
                    except (KeyError, TypeError, ValueError, AttributeError) as error:
                        findings.append(Finding("manifest", name, f"it cannot be read: {error!r}"))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UnreadableError(f"{path.name} is not a sound wheel: {error}") from error

    for each in libraries:
        findings += checks.check(each, expected[each.name])
    for module in sorted(set(required) - {PurePosixPath(each.name).stem for each in libraries}):
        findings.append(Finding("missing-module", path.name, f"it should hold module {module}"))
    if (size := path.stat().st_size) > budget:
        findings.append(Finding("size", path.name, _over_budget(size, budget, libraries)))
    return libraries, findings
