"""Compiles a module from the package's own sources when no installed wheel serves a GPU."""

from flashinfer_gemm.jit.errors import JITError, MissingJITCacheError

__all__ = ["JITError", "MissingJITCacheError"]
