"""Audits a wheel: each library in it, its manifests and its size."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from cuda_rules.audit import checks, library, platform_tag, report
from cuda_rules.audit.errors import Finding, UnreadableError
from cuda_rules.audit.manifest import Manifest
from cuda_rules.audit.symbols import Suppliers

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_OTHER_SYSTEM = re.compile(r"-(win|macosx)\w*(\.\w+)*\.whl$", re.IGNORECASE)

Others = Sequence[tuple[str, Collection[str]]]


def _tag(path: Path, wheel: zipfile.ZipFile) -> platform_tag.Tag | None:
    """pip goes by the file's name. One that was renamed still says what it was."""
    if _OTHER_SYSTEM.search(path.name):
        raise UnreadableError(f"{path.name} is not for Linux, the one system that the audit knows")
    if not (names := [name for name in wheel.namelist() if name.endswith(".dist-info/WHEEL")]):
        raise UnreadableError(f"{path.name} is not a sound wheel: it has no WHEEL file")
    return platform_tag.find(path.name.rpartition("-")[2]) or platform_tag.find(
        wheel.read(names[0]).decode(errors="replace")
    )


def _manifests(
    wheel: zipfile.ZipFile, default: checks.Expected
) -> tuple[list[Manifest], list[Finding]]:
    manifests, findings = [], []
    for name in wheel.namelist():
        # Other projects have files of this name too.
        if PurePosixPath(name).name == "manifest.json" and b'"cuda_architectures"' in (
            text := wheel.read(name)
        ):
            try:
                manifests.append(Manifest(name, json.loads(text), default))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                findings.append(Finding("manifest", name, f"it cannot be read: {error!r}"))
    return manifests, findings


def _audit_contents(
    wheel: zipfile.ZipFile, default: checks.Expected, others: Others
) -> report.Result:
    manifests, findings = _manifests(wheel, default)
    libraries, claims, unchecked = [], [], []
    for name in sorted(filter(_LIBRARY.fullmatch, wheel.namelist())):
        with TemporaryDirectory() as scratch:
            found = library.read(Path(wheel.extract(name, scratch)), name, inside=default.strict)
        claims.append(next(filter(None, (each.expected(found) for each in manifests)), default))
        findings += checks.check(found, claims[-1])
        # The names of all kernels of a large wheel would fill the memory.
        libraries.append(replace(found, kernels=[]))

    suppliers = Suppliers(libraries, others)
    for found, expected in zip(libraries, claims, strict=True):
        wrong, unknown = checks.check_links(found, expected, suppliers)
        findings += wrong
        unchecked += unknown
    findings += (finding for manifest in manifests for finding in manifest.check(libraries))
    return report.Result(libraries, findings, unchecked)


def _over_budget(size: int, budget: int, libraries: Sequence[library.Library]) -> str:
    modules = Counter({each.module: each.size for each in libraries})
    largest = [
        ", ".join(f"{name} ({report.size_name(size)})" for name, size in sizes.most_common(3))
        or "none"
        for sizes in (modules, report.image_sizes(libraries))
    ]
    return (
        f"it has {size} bytes and its budget is {budget}; "
        f"the largest modules are {largest[0]} and the largest architectures {largest[1]}"
    )


def audit(
    path: Path, default: checks.Expected, others: Others, required: Sequence[str], budget: int
) -> report.Result:
    """Reads a wheel, and judges it by its own tag."""
    try:
        with zipfile.ZipFile(path) as wheel:
            tag = _tag(path, wheel)
            cpu = default.cpu or (tag.cpu if tag else None)
            result = _audit_contents(wheel, replace(default, cpu=cpu, tag=tag), others)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnreadableError(f"{path.name} is not a sound wheel: {error}") from error

    findings = result.findings
    if result.libraries and not tag:
        findings.append(
            Finding("cpu", path.name, "it holds machine code, but its tag names no CPU")
        )
    for module in sorted(set(required) - {each.module for each in result.libraries}):
        findings.append(Finding("missing-module", path.name, f"it should hold module {module}"))
    if (size := path.stat().st_size) > budget:
        findings.append(Finding("size", path.name, _over_budget(size, budget, result.libraries)))
    return result
