"""Reads the file that Bazel's `--execution_log_json_file` writes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def records(path: Path) -> Iterator[dict[str, Any]]:
    """Yields one record for each program that Bazel ran or found in a cache."""
    # The file is a row of indented JSON objects, and may be larger than the memory.
    lines: list[str] = []
    with path.open(encoding="utf-8") as log:
        for line in log:
            if line.startswith("}"):
                yield json.loads("".join(lines) + "}")
                lines, line = [], line[1:]
            lines.append(line)
    if "".join(lines).strip():
        raise ValueError("it is cut short, or is not an execution log in JSON")
