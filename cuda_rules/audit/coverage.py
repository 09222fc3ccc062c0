"""Which GPUs a library serves, and by what."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cuda_rules import arch
from cuda_rules.audit.errors import Finding
from cuda_rules.audit.library import Library

NONE = "none"
PARTLY = "*"


def of(library: Library, gpu: arch.Gpu) -> str:
    """Names the least preferred image that the GPU would load from any source.

    `native` is a cubin built for this GPU, and `family` one built for an older relative.
    """
    loaded = library.loaded_images(gpu)
    if not (images := [image for image in loaded if image]):
        return NONE
    if any(image.code == "ptx" for image in images):
        kind = "PTX"
    else:
        kind = "native" if all(image.arch.gpu == gpu for image in images) else "family"
    return kind if all(loaded) else kind + PARTLY


def require(subject: str, libraries: Sequence[Library], gpu: arch.Gpu) -> Iterator[Finding]:
    """Yields what keeps the libraries from serving a GPU.

    A source whose images are all `a` or `f` targets is written for those GPUs, and need not run on
    others. Every other source must.
    """
    if not any(any(each.loaded_images(gpu)) for each in libraries):
        yield Finding("gpu", subject, f"GPU {gpu} is required, and no kernel runs there")
        return
    for each in libraries:
        portable = [images for images in each.sources if not all(i.arch.kind for i in images)]
        runs = {images: arch.best_image(images, gpu) for images in set(portable)}
        if lacking := sum(not runs[images] for images in portable):
            sources = f"{lacking} of its {len(each.sources)} sources"
            yield Finding("gpu", each.name, f"GPU {gpu} is required, and has no image in {sources}")
