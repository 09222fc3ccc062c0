"""The text files that describe a wheel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_NUMBER = "(0|[1-9][0-9]*)"
_VERSION = re.compile(
    rf"{_NUMBER}(\.{_NUMBER})*((a|b|rc){_NUMBER})?(\.post{_NUMBER})?(\.dev{_NUMBER})?"
    r"(\+[a-z0-9]+(\.[a-z0-9]+)*)?"
)
_CONTENT_TYPES = {".md": "text/markdown", ".rst": "text/x-rst"}
_FIELDS = {
    "Name": "distribution",
    "Version": "version",
    "Summary": "summary",
    "Author": "author",
    "Author-email": "author_email",
    "License-Expression": "license",
    "Requires-Python": "python_requires",
}


class WheelError(Exception):
    """An attribute of which no wheel can be made."""


def _for_extra(requirement: str, extra: str) -> str:
    wanted, _, marker = (part.strip() for part in requirement.partition(";"))
    return f'{wanted} ; {f"({marker}) and " if marker else ""}extra == "{extra}"'


def _headers(spec: dict[str, Any], licenses: list[str]) -> Iterator[tuple[str, str]]:
    yield "Metadata-Version", "2.4"
    yield from ((field, spec[key]) for field, key in _FIELDS.items() if spec[key])
    yield from (("License-File", name) for name in licenses)
    yield from (("Project-URL", f"{name}, {url}") for name, url in spec["project_urls"].items())
    yield from (("Classifier", each) for each in spec["classifiers"])
    yield from (("Requires-Dist", each) for each in spec["requires"])
    for name, requirements in spec["extra_requires"].items():
        extra = re.sub(r"[-_.]+", "-", name).lower()
        yield "Provides-Extra", extra
        yield from (("Requires-Dist", _for_extra(each, extra)) for each in requirements)
    if spec["description"]:
        suffix = Path(spec["description"]).suffix.lower()
        yield "Description-Content-Type", _CONTENT_TYPES.get(suffix, "text/plain")


def core(spec: dict[str, Any], licenses: list[str]) -> bytes:
    """Returns METADATA."""
    if not _NAME.fullmatch(spec["distribution"]):
        raise WheelError(
            f"distribution {spec['distribution']!r} must be letters and digits, "
            "with - _ or . between them"
        )
    if not _VERSION.fullmatch(spec["version"]):
        raise WheelError(
            f"version {spec['version']!r} must be written like 1.0, 1.0rc1, 1.0.post2, 1.0.dev3 "
            "or 1.0+cu130"
        )
    # A line break in a value would start a field of its own.
    lines = [f"{field}: {' '.join(value.split())}\n" for field, value in _headers(spec, licenses)]
    try:
        body = Path(spec["description"]).read_text("utf-8-sig") if spec["description"] else ""
    except UnicodeDecodeError as error:
        raise WheelError(f"save {spec['description']} as UTF-8: {error}") from error
    return "".join([*lines, "\n", body]).encode()


def entry_points(groups: dict[str, list[str]]) -> bytes:
    """Returns entry_points.txt."""
    sections = ("\n".join([f"[{group}]", *entries, ""]) for group, entries in groups.items())
    return "\n".join(sections).encode()
