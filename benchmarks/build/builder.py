"""What each way of making wheels has to offer."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol


class Job(NamedTuple):
    """For each CPU with its list, one wheel or else one provider for each architecture."""

    archs: Mapping[str, str]
    split: bool = False


class Builder(Protocol):
    sources: Path
    cache: Path | None

    def reset(self, *, keep_cache: bool) -> None:
        """Becomes a fresh clone whose downloads are done."""

    def build(self, job: Job) -> list[Path]:
        """Returns the wheels."""

    def close(self) -> None: ...


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> None:
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
