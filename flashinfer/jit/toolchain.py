"""Finds the compilers and the headers that the JIT builds with."""

import importlib.metadata
import platform
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from flashinfer_gemm import arch, env
from flashinfer_gemm.jit.errors import CutlassError, JITError

_INSTALL = "pip install 'flashinfer-gemm[jit]'"

# The version in the wheels. Older ones lack fixes that Blackwell kernels need to be right.
OLDEST_CUTLASS = (4, 3, 5)


@dataclass(frozen=True)
class Toolchain:
    """A CUDA toolkit with a host compiler."""

    nvcc: Path
    cxx: Path
    toolkit: arch.Toolkit
    cuda_include: Path
    cudart: Path
    identity: str  # Tells toolchains apart without naming where they are installed.


@dataclass(frozen=True)
class Dependency:
    """A library that modules are compiled against."""

    includes: list[Path]
    libraries: list[Path]
    identity: str


def _installed_file(distribution: str, name: str) -> Path | None:
    """Returns a file of a pip package by the end of its path."""
    try:
        files = importlib.metadata.files(distribution) or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()) for file in files if file.match(name)), None)


def _output(*command: str | Path) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", None) or error
        raise JITError(f"{shlex.join(map(str, command))} failed: {detail}".strip()) from error
    return result.stdout + result.stderr


def _find_nvcc() -> Path:
    if name := env.text("FLASHINFER_NVCC"):
        if not (nvcc := shutil.which(Path(name).expanduser())):
            raise JITError(f"FLASHINFER_NVCC is {name!r}, which is not a program")
        return Path(nvcc).absolute()
    if home := env.path("CUDA_HOME"):
        if not (home / "bin" / "nvcc").is_file():
            raise JITError(f"CUDA_HOME is {home}, which holds no bin/nvcc")
        return home / "bin" / "nvcc"
    found = (
        _installed_file("nvidia-cuda-nvcc", "bin/nvcc")
        or shutil.which("nvcc")
        or shutil.which("/usr/local/cuda/bin/nvcc")
    )
    if not found:
        raise JITError(f"nvcc was not found; set CUDA_HOME or run {_INSTALL}")
    return Path(found).absolute()


def find_toolchain() -> Toolchain:
    """Takes nvcc from a variable, the ``jit`` extra, ``PATH`` or ``/usr/local/cuda``."""
    nvcc = _find_nvcc()
    cxx_name = env.text("CXX") or "g++"
    cxx = shutil.which(cxx_name)
    if not cxx:
        raise JITError(f"the C++ compiler {cxx_name!r} was not found; install g++ or set CXX")

    # nvcc may be a link or a wrapper script, so it is asked where its toolkit is.
    steps = _output(nvcc, "-ccbin", cxx, "--dryrun", "-E", "-x", "cu", "/dev/null")
    version = re.findall(r"-D__CUDACC_VER_(?:MAJOR|MINOR|BUILD)__=(\d+)", steps)[:3]
    include = re.search(r'^#\$ INCLUDES="-I([^"]+)"', steps, re.MULTILINE)
    if len(version) != 3 or not include:
        raise JITError(f"{nvcc} does not report a toolkit of its own; set CUDA_HOME")
    try:
        toolkit = arch.Toolkit.parse(".".join(version))
    except arch.ArchError as error:
        raise JITError(f"{nvcc}: {error}") from error
    if toolkit < (12, 8):
        raise JITError(f"{nvcc} is CUDA {toolkit}, and the kernels need 12.8 or later")

    cuda_include = Path(include[1])
    soname = f"libcudart.so.{toolkit.major}"
    cudart = next(cuda_include.parent.glob(f"lib*/{soname}"), None)
    if not cudart:
        raise JITError(f"the toolkit of {nvcc} holds no {soname}; run {_INSTALL}")
    host = f"{_output(cxx, '--version').splitlines()[0]} for {platform.machine()}"
    identity = f"nvcc {'.'.join(version)}, {host}, glibc {platform.libc_ver()[1]}"
    return Toolchain(nvcc, Path(cxx).absolute(), toolkit, cuda_include, cudart, identity)


def _tvm_ffi() -> Dependency:
    import tvm_ffi.libinfo

    return Dependency(
        [Path(tvm_ffi.libinfo.find_include_path())],
        [Path(tvm_ffi.libinfo.find_libtvm_ffi())],
        tvm_ffi.__version__,
    )


def _cutlass() -> Dependency:
    name, oldest = "include/cutlass/version.h", ".".join(map(str, OLDEST_CUTLASS))
    remedy = f"install a prebuilt wheel, or set CUTLASS_PATH to CUTLASS {oldest} or later"
    root = env.path("CUTLASS_PATH")
    header = root / name if root else _installed_file("nvidia-cutlass", name)
    if not header:
        raise CutlassError(f"CUTLASS's headers were not found; {remedy}")
    if not header.is_file():
        raise CutlassError(f"CUTLASS_PATH is {root}, which holds no {name}")
    root, text = header.parents[2], header.read_text(encoding="utf-8")
    version = re.findall(r"#define CUTLASS_(?:MAJOR|MINOR|PATCH) +(\d+)", text)
    if tuple(map(int, version)) < OLDEST_CUTLASS:
        raise CutlassError(f"CUTLASS {'.'.join(version)} in {root} is too old; {remedy}")
    return Dependency([root / "include", root / "tools/util/include"], [], text)


def find_dependency(name: str) -> Dependency:
    """Finds a library by the name of its repository in the build graph."""
    return {"cutlass": _cutlass, "tvm_ffi": _tvm_ffi}[name]()
