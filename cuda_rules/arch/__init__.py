"""GPU architectures as values: the typed Python face of `model.bzl`, which holds the logic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn


class ArchError(ValueError):
    """An architecture, list or toolkit that cannot be used. The message names it and the fix."""


def _fail(message: str) -> NoReturn:
    raise ArchError(message)


_SOURCE = Path(__file__).with_name("model.bzl")
_model: dict[str, Any] = {"fail": _fail}
exec(compile(_SOURCE.read_text(encoding="utf-8"), _SOURCE, "exec"), _model)


class Gpu(NamedTuple):
    """A compute capability. `torch.cuda.get_device_capability()` gives an equal tuple."""

    major: int
    minor: int

    def __str__(self) -> str:
        return str(_model["version_name"](self))


class Toolkit(NamedTuple):
    """A CUDA release."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Toolkit:
        """Reads `13.0`, `13.0.88` or `cu130`."""
        return cls(*_model["parse_toolkit"](text))

    def __str__(self) -> str:
        return str(_model["version_name"](self))


class Arch(NamedTuple):
    """A compilation target: plain (`8.0`), for a family (`10.0f`) or for one GPU (`9.0a`)."""

    major: int
    minor: int
    kind: Literal["", "f", "a"] = ""

    @classmethod
    def parse(cls, text: str) -> Arch:
        """Reads `9.0a`, `90a`, `sm90a` or `sm_90a`."""
        return Image.parse(text).arch

    @property
    def gpu(self) -> Gpu:
        return Gpu(self.major, self.minor)

    @property
    def number(self) -> str:
        """What nvcc writes after `sm_`: `90a`."""
        return str(_model["arch_number"](self))

    def __str__(self) -> str:
        return str(_model["arch_name"](self))


class Image(NamedTuple):
    """Machine code or PTX for one architecture."""

    arch: Arch
    code: Literal["cubin", "ptx"]

    @classmethod
    def parse(cls, text: str) -> Image:
        """Reads `sm_90a` or `compute_89`."""
        return _image(_model["parse_image"](text))

    def __str__(self) -> str:
        return str(_model["image_name"](self))


def _image(value: Any) -> Image:
    return Image(Arch(*value[0]), value[1])


GPUS = [Gpu(*gpu) for gpu in _model["GPUS"]]
TOOLKITS = [Toolkit(*toolkit) for toolkit in _model["TOOLKITS"]]


def runs_on(image: Image, gpu: Gpu) -> bool:
    """Tells whether the driver can load an image on a GPU."""
    return bool(_model["runs_on"](image, gpu))


def compiles_for(ptx_arch: Arch, target: Arch) -> bool:
    """Tells whether ptxas accepts PTX of one architecture for the cubin of another."""
    return bool(_model["compiles_for"](ptx_arch, target))


def preference(image: Image) -> tuple[Any, ...]:
    """A sort key for images that run on one GPU; the best is the greatest."""
    return tuple(_model["preference"](image))


def best_image(images: Iterable[Image], gpu: Gpu) -> Image | None:
    """Returns the preferred one of the images that run on a GPU."""
    best: Image | None = _model["best_image"](images, gpu)
    return best


def images_for(images: Sequence[Image], gpu: Gpu) -> list[Image]:
    """Keeps the image that a GPU would load, and any PTX built for it."""
    return list(_model["images_for"](images, gpu))


def targets(toolkit: Toolkit) -> list[Arch]:
    """Lists every architecture that a toolkit can compile, in numeric order."""
    return [Arch(*arch) for arch in _model["targets"](toolkit)]


def parse_list(text: str, toolkit: Toolkit, *, specialise: bool = False) -> list[Image]:
    """Reads a list as people type it.

    With `specialise`, a bare 9.0 and up means its `a` target and 12.0 its `f` target, as in
    `FLASHINFER_CUDA_ARCH_LIST`.
    """
    return [_image(image) for image in _model["parse_list"](text, toolkit, specialise)]


def listed_gpus(listed: Sequence[Image]) -> list[Gpu]:
    """Returns the GPUs that a parsed list names."""
    return [Gpu(*gpu) for gpu in _model["listed_gpus"](listed)]


def plan(
    listed: Sequence[Image],
    toolkit: Toolkit,
    *,
    min_arch: str | None = None,
    archs: Sequence[str] = (),
) -> list[Image]:
    """Chooses a kernel's images from its `min_arch` or `archs`; none if it serves no listed GPU."""
    return [_image(image) for image in _model["plan"](listed, toolkit, min_arch, archs)]


def image_defines(arch: Arch) -> list[str]:
    """Returns the macros without which CUTLASS compiles its PDL waits away in this image."""
    return list(_model["image_defines"](arch))
