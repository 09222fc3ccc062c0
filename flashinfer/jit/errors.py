"""The ways in which getting a module fails."""


class JITError(RuntimeError):
    """A module cannot be compiled here, or its compilation failed."""


class CutlassError(JITError):
    """The CUTLASS that a module needs is absent or too old."""


class MissingJITCacheError(RuntimeError):
    """No installed wheel holds a module for this GPU, and the JIT is off or cannot build it."""
