"""Compiles a module from the package's own sources when no installed wheel serves a GPU."""

from .errors import JITError, MissingJITCacheError  # Relative, for the reason that spec.py gives.

__all__ = ["JITError", "MissingJITCacheError"]
