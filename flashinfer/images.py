"""Which of a kernel's images this process's driver will load."""

from collections.abc import Iterable

from flashinfer_gemm import arch, env


def loaded_image(images: Iterable[arch.Image], gpu: arch.Gpu) -> arch.Image | None:
    """Returns the image that serves a GPU. ``CUDA_FORCE_PTX_JIT=1`` rules out cubins."""
    if env.text("CUDA_FORCE_PTX_JIT") == "1":
        images = [image for image in images if image.code == "ptx"]
    return arch.best_image(images, gpu)
