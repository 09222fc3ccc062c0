"""The per-user folder in which bundles are installed once, for every checkout."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path


class FetchError(Exception):
    """A step that cannot go on. The message names what is missing."""


def say(message: str) -> None:
    print(f"bazelw: {message}", file=sys.stderr, flush=True)


def root() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache).absolute() / "flashinfer-bazel"


def run(command: Sequence[str | Path], cwd: Path | None = None) -> str:
    """Runs a package client and returns what it printed."""
    if not shutil.which(command[0]):
        raise FetchError(f"{command[0]} is needed and is not on PATH")
    result = subprocess.run(command, cwd=cwd, text=True, capture_output=True, check=False)
    if result.returncode:
        raise FetchError(f"{Path(command[0]).name} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def cached(name: str, key: Iterable[bytes], fill: Callable[[Path], None]) -> Path:
    """Returns the folder for a name and key, having `fill` make it if nobody has yet.

    A marker is written last, so an interrupted folder is made anew. The kernel drops the lock
    when its holder dies, so none goes stale.
    """
    folder = root() / f"{name}-{digest(key)[:16]}"
    marker = folder / ".complete"
    if marker.exists():
        return folder
    root().mkdir(parents=True, exist_ok=True)
    with (root() / f"{folder.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process to install {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            if folder.exists():
                shutil.rmtree(folder)
            folder.mkdir()
            fill(folder)
            marker.touch()
    return folder


def copy(folder: Path, destination: Path) -> None:
    """Copies a bundle. Hard links would change its files' ctime, and Bazel 9 would fetch again."""
    shutil.copytree(folder, destination, symlinks=True, dirs_exist_ok=True)
