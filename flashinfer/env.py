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
    "FLASHINFER_NVCC",
    "FLASHINFER_NVFP4_4OVER6",
    "FLASHINFER_WORKSPACE_BASE",
    "TRTLLM_DISABLE_FP4_QUANT_FAST_MATH",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_HOME",
    "CUTLASS_PATH",
    "CXX",
    "MAX_JOBS",
)

# What FlashInfer reads to build, tune or check the operators that both packages have. None defines
# a number format, and each may be meant for FlashInfer in the same process, so a warning is enough.
UPSTREAM_ONLY = (
    "FLASHINFER_AUTOTUNE_CACHE_DIR",
    "FLASHINFER_AUTOTUNE_TIMER",
    "FLASHINFER_AUTOTUNER_LOAD_FROM_FILE",
    "FLASHINFER_CXX_LAUNCHER",
    "FLASHINFER_DUMP_DIR",
    "FLASHINFER_EXTRA_CFLAGS",
    "FLASHINFER_EXTRA_CUDAFLAGS",
    "FLASHINFER_EXTRA_LDFLAGS",
    "FLASHINFER_FP4_GEMM_DISABLE_STREAM_K",
    "FLASHINFER_JIT_DEBUG",
    "FLASHINFER_JIT_LINEINFO",
    "FLASHINFER_LOGLEVEL",
    "FLASHINFER_NVCC_LAUNCHER",
    "FLASHINFER_NVCC_THREADS",
    "FLASHINFER_TACTICS_BLOCKLIST",
    "FLASHINFER_VALIDATE_INPUTS",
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


def without_effect() -> list[str]:
    """Returns the variables that ask for something that only FlashInfer does."""
    return [name for name in UPSTREAM_ONLY if text(name) not in ("", "0")]


def path(name: str) -> Path | None:
    """Returns a variable as an absolute path, if it is set."""
    return Path(text(name)).expanduser().absolute() if text(name) else None


def cache_dir() -> Path:
    """Returns the folder for everything that the package caches. It may not exist yet."""
    return (path("FLASHINFER_WORKSPACE_BASE") or Path.home()) / ".cache" / "flashinfer-gemm"


def max_jobs() -> int:
    """Returns the most compilers that may run at once, before memory is considered."""
    value = text("MAX_JOBS")
    if not value:
        return len(os.sched_getaffinity(0))
    if not value.isdecimal() or int(value) < 1:
        raise ValueError(f"MAX_JOBS must be a positive whole number, not {value!r}")
    return int(value)
