"""A layer's results so far, kept in a file so that the next run goes on from there."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any


class LayerError(Exception):
    """One source or module has failed. The layer goes on with the next."""


class Progress:
    """A file with a line of JSON for each attempt, of which the last counts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._results: dict[str, dict[str, Any]] = {}
        for line in path.read_text().splitlines():
            with suppress(ValueError):  # A run may have been killed as it wrote.
                facts = json.loads(line)
                self._results[facts["name"]] = facts

    @property
    def passed(self) -> dict[str, dict[str, Any]]:
        return {name: each for name, each in self._results.items() if "error" not in each}

    @property
    def failed(self) -> list[str]:
        return [name for name, each in self._results.items() if "error" in each]

    def add(self, name: str, facts: dict[str, Any]) -> None:
        self._results[name] = {"name": name, **facts}
        with self._path.open("a") as file:
            file.write("\n" + json.dumps(self._results[name]))
        print(f"{name}: {facts.get('error', 'passed')}", flush=True)
