"""Audits a wheel: each library in it, its manifests and its size."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from cuda_rules.audit import checks, library, report
from cuda_rules.audit.errors import Finding, UnreadableError
from cuda_rules.audit.manifest import Manifest

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_CPU_TAG = re.compile(r"linux\w*?_(x86_64|aarch64)\.whl$")


def _audit_contents(
    wheel: zipfile.ZipFile, default: checks.Expected
) -> tuple[list[library.Library], list[Finding]]:
    manifests, libraries, findings = [], [], []
    for name in wheel.namelist():
        if PurePosixPath(name).name == "manifest.json":
            try:
                if "cuda_architectures" in (content := json.loads(wheel.read(name))):
                    manifests.append(Manifest(name, content, default))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                findings.append(Finding("manifest", name, f"it cannot be read: {error!r}"))

    for name in sorted(filter(_LIBRARY.fullmatch, wheel.namelist())):
        with TemporaryDirectory() as scratch:
            found = library.read(Path(wheel.extract(name, scratch)), name)
        claims = (manifest.expected(found) for manifest in manifests)
        findings += checks.check(found, next(filter(None, claims), default))
        # The names of all kernels and symbols of a large wheel would fill the memory.
        libraries.append(replace(found, kernels=[], exports=[], undefined={}))

    findings += (finding for manifest in manifests for finding in manifest.check(libraries))
    return libraries, findings


def _over_budget(size: int, budget: int, libraries: Sequence[library.Library]) -> str:
    modules = Counter({each.module: each.size for each in libraries})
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
    """Returns a wheel's libraries, without their symbols, and all that is wrong with it."""
    if not default.cpu and (tag := _CPU_TAG.search(path.name)):
        default = replace(default, cpu=tag[1])
    try:
        with zipfile.ZipFile(path) as wheel:
            libraries, findings = _audit_contents(wheel, default)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UnreadableError(f"{path.name} is not a sound wheel: {error}") from error

    for module in sorted(set(required) - {each.module for each in libraries}):
        findings.append(Finding("missing-module", path.name, f"it should hold module {module}"))
    if (size := path.stat().st_size) > budget:
        findings.append(Finding("size", path.name, _over_budget(size, budget, libraries)))
    return libraries, findings
