"""The reasons for which a shared library is refused."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cuda_rules import arch
from cuda_rules.audit.errors import Finding
from cuda_rules.audit.kernels import Kernel
from cuda_rules.audit.library import Library

# Faults of the sources, which whoever builds another's code may only want reported.
REPORTABLE = ("build-path", "empty-kernel", "pdl-wait", "undefined-symbol")

# What manylinux_2_28 allows, and the two libraries that PyTorch and tvm-ffi load before a module.
_NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
_LIBRARIES = re.compile(
    r"(ld-linux-[\w-]+|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cudart|tvm_ffi))\.so(\.\d+)?"
)
_UNVERSIONED = re.compile(r"TVMFFI\w+")
_DRIVER, _DRIVER_FUNCTION = "libcuda.so.1", re.compile(r"cu[A-Z]\w+")

# Only through these can a launch carry the PDL attribute.
_PDL_LAUNCH = re.compile(r"cu(da)?LaunchKernelEx")
_FIRST_PDL_GPU = arch.Gpu(9, 0)

# CUB launches this one on purpose, to learn which image was loaded.
_MEANT_EMPTY = re.compile(r"3cub.*11EmptyKernel")

_Problems = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Expected:
    """What is claimed of a library. What is left out goes unchecked."""

    cpu: str | None = None
    images: Sequence[Sequence[arch.Image]] = ()
    """The images of each CUDA library that it links."""
    gpus: Sequence[arch.Gpu] = ()
    pdl: bool = True
    """False if no kernel is ever launched with PDL."""
    libraries: Sequence[str] = ()
    """Further shared libraries that it may need."""


def _spell(image_sets: Iterable[Iterable[arch.Image]]) -> str:
    return (
        ", ".join(sorted("{" + " ".join(map(str, sorted(images))) + "}" for images in image_sets))
        or "none"
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _images(library: Library, expected: Expected) -> _Problems:
    for image in sorted({image for images in library.image_sets() for image in images}):
        if image.code == "ptx" and image.arch.kind:
            yield "conditional-ptx", f"it holds {image}, which no later GPU generation can compile"
    claimed = {frozenset(images) for images in expected.images}
    if claimed and claimed != library.image_sets():
        yield "images", f"it holds {_spell(library.image_sets())}, but claims {_spell(claimed)}"
    for gpu in expected.gpus:
        if not library.weakest_image(gpu):
            yield "gpu", f"it claims GPU {gpu}, but a source has no image that runs there"


def _by_image(kernels: Iterable[Kernel]) -> list[tuple[arch.Image, list[str]]]:
    names = defaultdict(list)
    for kernel in kernels:
        names[kernel.image].append(kernel.name)
    return sorted(names.items())


def _kernels(library: Library, expected: Expected) -> _Problems:
    chosen = {arch.best_image(images, gpu) for images in library.image_sets() for gpu in arch.GPUS}
    kernels = [kernel for kernel in library.kernels if not _MEANT_EMPTY.search(kernel.name)]
    # Any plain PTX may be what a GPU that does not exist yet will load.
    loadable = (
        kernel for kernel in kernels if kernel.image in chosen or kernel.image.code == "ptx"
    )
    for image, names in _by_image(kernel for kernel in loadable if kernel.empty):
        yield "empty-kernel", f"in {image} the body was compiled away from {_some(names)}"
    for image, names in _by_image(k for k in kernels if k.name in library.unregistered):
        yield (
            "unregistered-kernel",
            f"the host code follows another image than {image}, and does not know {_some(names)}",
        )
    if expected.pdl and any(map(_PDL_LAUNCH.match, library.undefined)):
        for image, names in _by_image(
            k for k in kernels if k.image.arch.gpu >= _FIRST_PDL_GPU and not k.waits
        ):
            yield (
                "pdl-wait",
                f"it can launch with PDL, but in {image} there is no wait in {_some(names)}",
            )


def _host(library: Library, expected: Expected) -> _Problems:
    if expected.cpu and library.cpu != expected.cpu:
        yield "cpu", f"it is built for {library.cpu}, not {expected.cpu}"
    for version in library.symbol_versions:
        match = re.fullmatch(r"([A-Z]+)_([\d.]+)", version)
        if (
            match
            and match[1] in _NEWEST
            and tuple(map(int, match[2].split("."))) > _NEWEST[match[1]]
        ):
            yield "symbol-version", f"it needs {version}, which is newer than manylinux_2_28 allows"
    for needed in library.needed:
        if not _LIBRARIES.fullmatch(needed) and needed not in expected.libraries:
            yield "library", f"it needs {needed}, which users may not have"
    unresolved = [
        name
        for name, versioned in library.undefined.items()
        if not (versioned or _UNVERSIONED.fullmatch(name))
        and not (_DRIVER in library.needed and _DRIVER_FUNCTION.fullmatch(name))
    ]
    # Other allowed libraries may define them, and are not at hand.
    if unresolved and set(expected.libraries) <= {_DRIVER}:
        yield "undefined-symbol", f"no library that it needs defines {_some(unresolved)}"
    if not library.exports:
        yield "exports", "it exports nothing; a C++ dependency that does may need alwayslink = True"
    if library.build_paths:
        yield (
            "build-path",
            f"it holds a path of the machine that built it: {_some(library.build_paths)}",
        )


def check(library: Library, expected: Expected) -> list[Finding]:
    """Returns all that is wrong with a library."""
    return [
        Finding(name, library.name, message)
        for problems in (_images, _kernels, _host)
        for name, message in problems(library, expected)
    ]
