"""A cache of built libraries that any number of processes may share."""

import fcntl
import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from flashinfer_gemm import env

_log = logging.getLogger("flashinfer_gemm")


def folder() -> Path:
    """Returns the folder that holds one entry for each built library. It may not exist yet."""
    return env.cache_dir() / "jit"


def sha256(path: Path) -> str:
    """Returns the hexadecimal digest of a file."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_published(library: Path) -> bool:
    """Tells whether a library is in the cache and has the content that it was published with."""
    try:
        return library.with_suffix(".sha256").read_bytes() == sha256(library).encode()
    except FileNotFoundError:
        return False


def publish_once(library: Path, build: Callable[[Path], Path]) -> None:
    """Makes sure that ``library`` exists. ``build`` makes it in a scratch folder and returns it.

    One process builds while the others wait. The lock is the kernel's, so it ends with its holder,
    however that ends. The library appears by a rename, so no reader sees a part of it.
    """
    if is_published(library):
        return
    entry = library.parent
    entry.mkdir(parents=True, exist_ok=True)
    with (entry / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _log.warning("flashinfer-gemm: waiting for another process to compile %s", library.stem)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if is_published(library):
            return
        if library.exists():
            _log.warning("flashinfer-gemm: %s is damaged and will be compiled again", library)
        # A killed builder's compilers may still be writing, so its folder is never used again.
        for abandoned in entry.glob("build-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="build-", dir=entry) as scratch:
            built = build(Path(scratch))
            library.with_suffix(".sha256").write_text(sha256(built))
            built.replace(library)
