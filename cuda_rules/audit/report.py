"""The result of an audit, as a table and as JSON."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from cuda_rules import arch
from cuda_rules.audit import coverage
from cuda_rules.audit.demangle import demangle
from cuda_rules.audit.errors import Finding, some
from cuda_rules.audit.library import Library


class Result(NamedTuple):
    libraries: list[Library]
    findings: list[Finding]
    unchecked: list[Finding]


def size_name(size: int) -> str:
    return f"{size / 2**20:.1f} MiB" if size >= 2**20 else f"{size / 2**10:.1f} KiB"


def image_sizes(libraries: Sequence[Library]) -> Counter[str]:
    sizes: Counter[arch.Image] = Counter()
    for entry in (entry for each in libraries for entries in each.fatbins for entry in entries):
        sizes[entry.image] += entry.size
    return Counter({str(image): sizes[image] for image in sorted(sizes)})


def as_json(name: str, result: Result) -> dict[str, Any]:
    def listed(findings: Sequence[Finding]) -> list[dict[str, Any]]:
        return [{**each._asdict(), "message": each.sentence(demangle)} for each in findings]

    return {
        "file": name,
        "libraries": {
            each.name: {
                "cpu": each.cpu,
                "size": each.size,
                "images": image_sizes([each]),
                "gpus": {str(gpu): coverage.of(each, gpu) for gpu in arch.GPUS},
            }
            for each in result.libraries
        },
        "findings": listed(result.findings),
        "unchecked": listed(result.unchecked),
    }


def _short_names(libraries: Sequence[Library]) -> list[str]:
    names = [each.module.partition(".cpython-")[0].removesuffix(".abi3") for each in libraries]
    return [
        name if names.count(name) == 1 else each.name
        for name, each in zip(names, libraries, strict=True)
    ]


def as_table(libraries: Sequence[Library]) -> str:
    shown = [each for each in libraries if each.fatbins]
    if not shown:
        return f"libraries: {len(libraries)}, none with CUDA images"
    columns = {gpu: [coverage.of(each, gpu) for each in shown] for gpu in arch.GPUS}
    unserved = [gpu for gpu, cells in columns.items() if set(cells) == {coverage.NONE}]
    table = [
        ["module", *_short_names(shown)],
        ["size", *(size_name(each.size) for each in shown)],
        *([str(gpu), *cells] for gpu, cells in columns.items() if gpu not in unserved),
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in table]
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)] + [""]
    if any(cell.endswith(coverage.PARTLY) for cells in columns.values() for cell in cells):
        lines.append(f"{coverage.PARTLY} some of the module's sources have no image for this GPU")
    if unserved:
        lines.append("not served: " + " ".join(map(str, unserved)))
    sizes = image_sizes(shown).items()
    lines.append("images: " + ", ".join(f"{image} {size_name(size)}" for image, size in sizes))
    if len(shown) < len(libraries):
        lines.append(f"libraries without CUDA images: {len(libraries) - len(shown)}")
    return "\n".join(lines)


def grouped(findings: Sequence[Finding], fixes: Mapping[str, str]) -> list[str]:
    """Returns lines that name each check once, and together the files that share a finding."""
    checks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    names = {each.subject: PurePosixPath(each.subject).name for each in findings}
    distinct = len(set(names.values())) == len(names)
    for each in findings:
        subject = names[each.subject] if distinct else each.subject
        checks[each.check][each.sentence(demangle)].append(subject)
    lines = []
    for check, sentences in checks.items():
        lines.append(f"[{check}]")
        lines += (f"  {some(tuple(files))}: {sentence}" for sentence, files in sentences.items())
        if check in fixes:
            lines.append(f"  To fix: {fixes[check]}.")
    return lines
