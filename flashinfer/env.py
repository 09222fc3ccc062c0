"""The environment variables that the package reads."""

import os
from pathlib import Path

VARIABLES = (
    "FLASHINFER_CUDA_ARCH_LIST",
    "FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH",
    "FLASHINFER_DISABLE_JIT",
    "FLASHINFER_DISABLE_UNTRIED_KERNELS",
    "FLASHINFER_DISABLE_VERSION_CHECK",
    "FLASHINFER_JIT_VERBOSE",
    "FLASHINFER_WORKSPACE_BASE",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_HOME",
    "CUTLASS_PATH",
    "CXX",
    "MAX_JOBS",
)


def text(name: str) -> str:
    """Returns a variable without surrounding blanks; an unset one is empty."""
    return os.environ.get(name, "").strip()


def flag(name: str) -> bool:
    """Tells whether a switch is on."""
    value = text(name).lower()
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("", "0", "false", "no", "off"):
        return False
    raise ValueError(f"{name} must be 0 or 1, not {text(name)!r}")


def path(name: str) -> Path | None:
    """Returns a variable as an absolute path, if it is set."""
    return Path(text(name)).expanduser().absolute() if text(name) else None


def cache_dir() -> Path:
    """Returns the folder for everything that the package caches. It may not exist yet."""
    return (path("FLASHINFER_WORKSPACE_BASE") or Path.home()) / ".cache" / "flashinfer" / "gemm"


def max_jobs() -> int:
    """Returns the most compilers that may run at once, before memory is considered."""
    value = text("MAX_JOBS")
    if not value:
        return len(os.sched_getaffinity(0))
    if not value.isdecimal() or int(value) < 1:
        raise ValueError(f"MAX_JOBS must be a positive whole number, not {value!r}")
    return int(value)
