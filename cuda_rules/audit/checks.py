"""The reasons for which a shared library is refused."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cuda_rules import arch
from cuda_rules.audit.errors import Finding, some
from cuda_rules.audit.kernels import Kernel
from cuda_rules.audit.library import Library
from cuda_rules.audit.platform_tag import Tag
from cuda_rules.audit.symbols import Suppliers

# Faults of the sources, which whoever builds another's code may only want reported.
REPORTABLE = ("build-path", "empty-kernel", "pdl-wait", "undefined-symbol")

# What to change in a BUILD file, for the refusals that one can cause.
FIXES = {
    "build-path": "remove the -rpath option or the string, or give the cuda_module "
    'reported_checks = ["build-path"]',
    "empty-kernel": "give the cuda_library the min_arch or archs that the kernel needs; if the "
    'host never launches it on that GPU, give the cuda_module reported_checks = ["empty-kernel"]',
    "exports": 'declare a function extern "C", or name it in the version_script of the cuda_module',
    "library": "name it in the allowed_libraries of the cuda_module, and make the wheel require it",
    "pdl-wait": "call cudaGridDependencySynchronize() in the kernel; if no kernel is ever launched "
    "with programmatic dependent launch, give the cuda_module pdl = False",
    "size": "split the cuda_wheel by GPU, list fewer architectures, or raise its max_mib",
    "symbol-version": "build with the pinned C++ toolchain, or with one for glibc 2.28",
    "undefined-symbol": "define it, or add the library that does to the deps of the cuda_module;"
    " if it is PyTorch's, call a function that the chosen version exports",
}

# What manylinux_2_28 allows, the driver, and what PyTorch and tvm-ffi load before a module.
_LIBRARIES = re.compile(
    r"(ld-linux-[\w-]+|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cudart|tvm_ffi))\.so(\.\d+)?"
)
# A library of PyTorch operators registers them as it is loaded, and needs no export.
_TORCH = re.compile(r"libtorch\w*\.so")

# Only through these can a launch carry the PDL attribute.
_PDL_LAUNCH = re.compile(r"cu(da)?LaunchKernelEx")
_FIRST_PDL_GPU = arch.Gpu(9, 0)
_CCCL = re.compile(r"_ZN(3cub|6thrust)")

# CUB launches this one on purpose, to learn which image was loaded.
_MEANT_EMPTY = re.compile(r"3cub.*11EmptyKernel")

_Problem = tuple[str, str, Iterable[str]]


@dataclass(frozen=True)
class Expected:
    """What is claimed of a library. What is left out goes unchecked."""

    cpu: str | None = None
    tag: Tag | None = None
    images: Sequence[Sequence[arch.Image]] = ()
    """The images of each CUDA library that it links."""
    more_images: bool = False
    """Whether a source may hold images beside those."""
    gpus: Sequence[arch.Gpu] = ()
    strict: bool = False
    """Whether to refuse what is often a mistake but can be meant."""
    pdl: bool = True
    """False if no kernel is ever launched with PDL."""
    libraries: Sequence[str] = ()
    """Further shared libraries that it may need."""


def _spell(image_sets: Iterable[Iterable[arch.Image]]) -> str:
    spelled = ("{" + " ".join(map(str, sorted(images))) + "}" for images in image_sets)
    return ", ".join(sorted(spelled)) or "none"


def _claims(library: Library, expected: Expected) -> Iterator[_Problem]:
    held, claimed = library.image_sets(), {frozenset(images) for images in expected.images}
    pairs = [
        (claim, images)
        for claim in claimed
        for images in held
        if claim == images or (expected.more_images and claim < images)
    ]
    if claimed and ({each for each, _ in pairs}, {each for _, each in pairs}) != (claimed, held):
        yield "images", f"it holds {_spell(held)}, but claims {_spell(claimed)}", ()
    for gpu in expected.gpus if held or claimed else ():  # C++ alone runs beside any GPU.
        if not library.serves(gpu):
            yield "gpu", f"it claims GPU {gpu}, but a source has no image that runs there", ()
    if expected.cpu and library.cpu != expected.cpu:
        yield "cpu", f"it is built for {library.cpu}, not {expected.cpu}", ()
    if (tag := expected.tag) and (newer := ", ".join(tag.exceeded_by(library.symbol_versions))):
        yield "symbol-version", f"it needs {newer}, which is newer than {tag.name} allows", ()


def _by_names(kernels: Iterable[Kernel]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields images, spelled out, with the kernels that they all have among these."""
    names, images = defaultdict(set), defaultdict(list)
    for kernel in kernels:
        names[kernel.image].add(kernel.name)
    for image in sorted(names):
        images[tuple(sorted(names[image]))].append(str(image))
    return ((" ".join(each), shared) for shared, each in images.items())


def _may_start_early(library: Library, kernels: Sequence[Kernel]) -> list[Kernel]:
    """Returns the kernels that the library might launch with PDL.

    CUB and Thrust bring the launch function along, and see to their own kernels. Beside them, only
    a wait in one of the library's own kernels shows that it uses PDL too.
    """
    own = [kernel for kernel in kernels if not _CCCL.match(kernel.name)]
    if not any(map(_PDL_LAUNCH.match, library.undefined)):
        return []
    if len(own) < len(kernels) and not any(kernel.waits for kernel in own):
        return []
    return [kernel for kernel in own if kernel.image.arch.gpu >= _FIRST_PDL_GPU]


def _device_habits(library: Library, expected: Expected) -> Iterator[_Problem]:
    every_image = sorted({image for images in library.image_sets() for image in images})
    if ptx := [str(image) for image in every_image if image.code == "ptx" and image.arch.kind]:
        yield "conditional-ptx", "it holds PTX that no later GPU generation can compile:", ptx

    chosen = {arch.best_image(images, gpu) for images in library.image_sets() for gpu in arch.GPUS}
    kernels = [kernel for kernel in library.kernels if not _MEANT_EMPTY.search(kernel.name)]
    # Any plain PTX may be what a GPU that does not exist yet will load.
    loadable = (each for each in kernels if each.image in chosen or each.image.code == "ptx")
    # CUB and Thrust leave a kernel empty in the images in which they never launch it.
    for images, names in _by_names(k for k in loadable if k.empty and not _CCCL.match(k.name)):
        yield "empty-kernel", f"in {images} the body was compiled away from", names
    for images, names in _by_names(each for each in kernels if each.name in library.unregistered):
        message = f"the host code follows another image than {images}, and does not know"
        yield "unregistered-kernel", message, names
    early = _may_start_early(library, kernels) if expected.pdl else []
    for images, names in _by_names(each for each in early if not each.waits):
        yield "pdl-wait", f"it can launch with PDL, but in {images} there is no wait in", names


def _host_habits(library: Library) -> Iterator[_Problem]:
    if not library.exports and not any(map(_TORCH.fullmatch, library.needed)):
        yield "exports", "it exports nothing", ()
    if library.build_paths:
        paths = dict.fromkeys(library.build_paths)
        yield "build-path", "it holds a path of the machine that built it:", paths


def _findings(library: Library, problems: Iterable[_Problem]) -> list[Finding]:
    return [Finding(name, library.name, text, tuple(names)) for name, text, names in problems]


def check(library: Library, expected: Expected) -> list[Finding]:
    """Returns all that is wrong with a library taken alone."""
    problems = list(_claims(library, expected))
    if expected.strict:
        problems += (*_device_habits(library, expected), *_host_habits(library))
    return _findings(library, problems)


def check_links(
    library: Library, expected: Expected, suppliers: Suppliers
) -> tuple[list[Finding], list[Finding]]:
    """Returns what is wrong with its links to other libraries, and what could not be checked."""
    problems: list[_Problem] = []
    unexpected = [
        soname
        for soname in library.needed
        if not (_LIBRARIES.fullmatch(soname) or soname in expected.libraries)
        and not suppliers.ships(soname)
    ]
    if expected.strict and unexpected:
        problems.append(("library", "it needs what users may not have:", unexpected))
    symbols, unknown = suppliers.missing(library)
    if symbols and unknown and not expected.strict:
        message = f"pass {some(tuple(unknown))} with --library to look for"
        return _findings(library, problems), _findings(library, [("unchecked", message, symbols)])
    if symbols:
        problems.append(("undefined-symbol", "no library that it needs defines", symbols))
    return _findings(library, problems), []
