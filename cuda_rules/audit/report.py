"""Shows which GPUs each library serves, and by what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cuda_rules import arch
from cuda_rules.audit.errors import Finding
from cuda_rules.audit.library import Library


def size_name(size: int) -> str:
    return f"{size / 2**20:.1f} MiB" if size >= 2**20 else f"{size / 2**10:.1f} KiB"


def image_sizes(libraries: Sequence[Library]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for entry in sorted(
        entry for each in libraries for entries in each.fatbins for entry in entries
    ):
        sizes[str(entry.image)] += entry.size
    return sizes


def coverage(library: Library, gpu: arch.Gpu) -> str:
    """`native` is a cubin built for this GPU, `family` one built for an older relative."""
    image = library.weakest_image(gpu)
    if image is None:
        return "none"
    if image.code == "ptx":
        return "PTX"
    return "native" if image.arch.gpu == gpu else "family"


def as_json(libraries: Sequence[Library], findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "libraries": {
            each.name: {
                "cpu": each.cpu,
                "size": each.size,
                "images": image_sizes([each]),
                "gpus": {str(gpu): coverage(each, gpu) for gpu in arch.GPUS},
            }
            for each in libraries
        },
        "findings": [finding._asdict() for finding in findings],
    }


def as_table(libraries: Sequence[Library]) -> str:
    rows = [["module", "size", *map(str, arch.GPUS)]]
    for each in libraries:
        served = (coverage(each, gpu) for gpu in arch.GPUS)
        rows.append([each.module, size_name(each.size), *served])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    sizes = ", ".join(
        f"{image} {size_name(size)}" for image, size in image_sizes(libraries).items()
    )
    return "\n".join([*lines, "", f"images: {sizes or 'none'}"])
