"""Lays a checkout of FlashInfer's repository out as its wheel would install it."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

from bazel.pins import store
from stock.errors import StockError

# Each folder of the checkout, and its place in the package. repository.bzl watches the same ones.
_FOLDERS = {
    "flashinfer": "",
    "csrc": "data/csrc",
    "include": "data/include",
    "3rdparty/cccl/cub/cub": "data/cccl/cub/cub",
    "3rdparty/cccl/libcudacxx/include": "data/cccl/libcudacxx/include",
    "3rdparty/cccl/thrust/thrust": "data/cccl/thrust/thrust",
    "3rdparty/cutlass/include": "data/cutlass/include",
    "3rdparty/cutlass/tools/util/include": "data/cutlass/tools/util/include",
    "3rdparty/spdlog/include": "data/spdlog/include",
}


def _files(checkout: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each file's place in site-packages, and the file."""
    yield from ((Path(file.name), file) for file in sorted(checkout.glob("*.py")))
    for folder, place in _FOLDERS.items():
        if not (checkout / folder).is_dir():
            fix = "run `git submodule update --init` there" if "/" in folder else "is it whole?"
            raise StockError(f"the checkout {checkout} lacks {folder}; {fix}")
        for file in sorted((checkout / folder).rglob("*")):
            path = file.relative_to(checkout / folder)
            # An editable install leaves these in the package.
            is_built = not place and path.parts[0] in ("data", "_build_meta.py")
            if file.is_file() and not is_built and "__pycache__" not in path.parts:
                yield Path("flashinfer", place, path), file


def install(checkout: Path) -> Path:
    """Returns a folder that holds the package as it is now. The checkout is not changed."""
    if not all((checkout / name).is_file() for name in ("flashinfer/aot.py", "version.txt")):
        raise StockError(f"{checkout} is not a checkout of FlashInfer")
    version = (checkout / "version.txt").read_text("utf-8-sig").strip()
    files = dict(_files(checkout))
    name = "flashinfer_checkout_" + store.digest([bytes(checkout.resolve())])[:8]

    def fill(folder: Path) -> None:
        for earlier in store.root().glob(f"{name}-*/.complete"):  # Each has half a gigabyte.
            earlier.unlink()
            shutil.rmtree(earlier.parent)
        for path, file in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / path)
        about = f"__version__ = {version!r}\n__git_commit__ = 'unknown'\n"
        (folder / "flashinfer/_build_meta.py").write_text(about)

    content = (part for path, file in files.items() for part in (bytes(path), file.read_bytes()))
    return store.cached(name, [version.encode(), store.digest(content).encode()], fill)
