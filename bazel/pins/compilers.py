"""Where the pinned CUDA 13.0 compilers and libraries are, for tools that run outside Bazel."""

from __future__ import annotations

from pathlib import Path

from bazel.pins.install import ensure, gcc
from cuda_rules.arch import Toolkit

TOOLKIT = Toolkit(13, 0)


def cuda() -> Path:
    return ensure("cuda_130") / "cuda"


def gxx(cpu: str) -> Path:
    return gcc(cpu, "g++")


def include_flags() -> list[str]:
    folders = [
        cuda() / "include",
        cuda() / "include/cccl",
        ensure("cutlass") / "include",
        ensure("tvm_ffi") / "tvm_ffi/include",
    ]
    return [word for folder in folders for word in ("-isystem", str(folder))]


def shared_libraries(cpu: str) -> list[Path]:
    return [
        ensure(f"cudart_13_{cpu}") / "nvidia/cu13/lib/libcudart.so.13",
        ensure("tvm_ffi" if cpu == "x86_64" else f"tvm_ffi_{cpu}") / "tvm_ffi/lib/libtvm_ffi.so",
    ]
