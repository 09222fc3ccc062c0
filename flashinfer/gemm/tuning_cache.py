"""The JSON file that keeps tuning results between processes."""

import fcntl
import json
import os
import shutil
import warnings
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1


class Target(NamedTuple):
    """Timings hold for one model of GPU and one build of the kernels."""

    gpu: str
    build: str


Buckets = dict[int, str | None]  # From M to a tactic's name, or to None for the heuristics.
Results = dict[Target, dict[str, Buckets]]


def merge(into: Results, newer: Results) -> None:
    """Adds results to others, and replaces those that both have."""
    for target, problems in newer.items():
        for problem, buckets in problems.items():
            into.setdefault(target, {}).setdefault(problem, {}).update(buckets)


def usable_path(cache: str | os.PathLike[str]) -> Path | None:
    """Returns None for such a thing as ``/dev/null``, which saving would replace with a file."""
    path = Path(cache).expanduser().absolute()
    if path.is_dir():
        raise ValueError(f"cache must name a file, but {path} is a folder")
    if path.exists() and not path.is_file():
        message = f"the tuning cache {path} is neither read nor written: it is not a regular file"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return None
    if blocker := next(
        (each for each in path.parents if each.exists() and not each.is_dir()), None
    ):
        raise ValueError(f"cache cannot be {path}, since {blocker} is not a folder")
    return path


def _parse(document: Any) -> Results:
    if document["version"] != FORMAT_VERSION:
        raise ValueError(f"its format is version {document['version']!r}, not {FORMAT_VERSION}")
    return {
        Target(str(entry["gpu"]), str(entry["build"])): {
            problem: {int(m): None if name is None else str(name) for m, name in buckets.items()}
            for problem, buckets in entry["problems"].items()
        }
        for entry in document["results"]
    }


def _read(path: Path) -> Results | None:
    """Warns and returns None if the file is there but unusable."""
    try:
        return _parse(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        warnings.warn(
            f"the tuning cache {path} is ignored: {type(error).__name__}: {error}",
            RuntimeWarning,
            stacklevel=3,
        )
        return None


def load(path: Path) -> Results:
    """Returns the results in a file: none if it is absent, none and a warning if it is unusable."""
    return _read(path) or {}


def save(path: Path, results: Results) -> None:
    """Adds results to a file. Writers take turns, and a reader sees the old file or the new one."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        merged = _read(path)
        if merged is None:
            # It may be a newer format, or another file altogether.
            shutil.copyfile(path, path.with_name(f"{path.name}.ignored"))
            merged = {}
        merge(merged, results)
        entries = [{**target._asdict(), "problems": merged[target]} for target in sorted(merged)]
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps({"version": FORMAT_VERSION, "results": entries}, indent=1))
        partial.replace(path)
