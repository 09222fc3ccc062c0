"""Who supplies the symbols that a library leaves undefined."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from cuda_rules.audit.library import Library

PYTHON_API = r"_?Py(?!Init_)[A-Z_]\w*"

# That, and the parts of glibc that every Python process has loaded.
_PROCESS = PYTHON_API + (
    r"|dl(addr1?|close|error|info|m?open|v?sym)|(pthread|sem|shm)_\w+|clock_get(res|time)"
)

# The start of a mangled function, variable, vtable, typeinfo, thunk or guard in a namespace.
_IN_NAMESPACE = r"_Z(T[VTISHW]|T[hv][n\d_]+|GV)?Z?N[rVKRO]*"
_TORCH = (
    rf"{_IN_NAMESPACE}(2at|3c10|4c10d|5torch|6caffe2|8pybind116detail11type_caster).*"
    r"|(_Z\d+)?TH[CP].*|(aoti_)?torch_\w+|ParameterClass"
    # Its libraries export the parts of libstdc++ that are newer than their manylinux tag.
    rf"|{_IN_NAMESPACE}(S[tabsiod]|9__gnu_cxx).*|_Z(T[VTIS])?St.*|__cxa_\w+"
    # It needs OpenMP and the CUDA runtime, so its users find them too.
    r"|(GOMP|omp)_\w+|(__)?cuda[A-Z]\w+"
)
# The functions that only these two libraries define, whatever the CPU and with or without CUDA.
_CORE_LIBRARIES = frozenset(["libc10.so", "libtorch_cpu.so"])
_CORE = re.compile(
    r"_ZN[KRO]*(2at(4_ops|6Tensor|10TensorBase)|3c10(?!.*(?i:cuda))|6caffe28TypeMeta).*"
)
_NVIDIA = ("cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl", "nvjpeg", "nvrtc")

# For the libraries that a wheel expects its user to have: the symbols without a version that each
# defines. The linker has already found those that have one.
_KNOWN = {
    r"ld-linux.*|lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+|gomp|python.*)": "",
    r"libcudart": r"(__)?cuda[A-Z]\w+",
    r"libcuda": r"cu[A-Z]\w+",
    r"libnvidia-ml": r"nvml[A-Z]\w+",
    r"libcublas(Lt)?": r"cublas[A-Z]\w+",
    **{f"lib{name}": rf"_*p?{name}[A-Z]\w+" for name in _NVIDIA},
    r"libtvm_ffi": rf"TVMFFI\w+|{_IN_NAMESPACE}3tvm.*",
    r"lib(c10|torch)(_cpu|_cuda|_python)?": _TORCH,
}
# All that a stub exports which stands in for a library by its name alone.
_LINKERS_OWN = frozenset(["_init", "_fini", "_edata", "_end", "__bss_start"])
_HASH = re.compile(r"(-[0-9a-f]{8})*\.so\b.*")  # auditwheel adds one to a library that it copies.


def _known(soname: str) -> str | None:
    name = _HASH.sub("", soname)
    return next((each for known, each in _KNOWN.items() if re.fullmatch(known, name)), None)


class Suppliers:
    """The libraries that are at hand: those of a wheel, and those that the user names."""

    def __init__(
        self, libraries: Sequence[Library], others: Iterable[tuple[str, Collection[str]]]
    ) -> None:
        self._needs = {
            name: each.needed
            for each in libraries
            for name in (each.soname, PurePosixPath(each.name).name)
        }
        # Any library of a wheel may be loaded globally for the others.
        self._exports = {symbol for each in libraries for symbol in each.exports}
        self._shipped = set(self._needs)
        self._read = set(self._needs)
        for soname, exports in others:
            self._needs[soname] = []
            self._exports.update(exports)
            if not _LINKERS_OWN.issuperset(exports):
                self._read.add(soname)

    def ships(self, soname: str) -> bool:
        return soname in self._shipped

    def missing(self, library: Library) -> tuple[list[str], list[str]]:
        """Returns the symbols that nothing supplies, and the unknown libraries that still might."""
        needed = list(library.needed)
        for soname in needed:
            needed += (each for each in self._needs.get(soname, []) if each not in needed)
        patterns = (_known(soname) for soname in needed if soname not in self._read)
        supplied = re.compile("|".join([_PROCESS, *filter(None, patterns)]))
        has_core = self._read >= _CORE_LIBRARIES
        symbols = [
            name
            for name, versioned in library.undefined.items()
            if not (versioned or name in self._exports)
            and (not supplied.fullmatch(name) or (has_core and _CORE.fullmatch(name)))
        ]
        return symbols, [
            each for each in needed if each not in self._needs and _known(each) is None
        ]
