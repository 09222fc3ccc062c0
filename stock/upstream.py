"""Runs programs that import FlashInfer's own package, under the pinned Python."""

from __future__ import annotations

import os
import platform
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins import store
from bazel.pins.install import ensure
from cuda_rules.arch import Arch, Toolkit
from stock import specs, versions
from stock.errors import StockError

ROOT = Path(__file__).absolute().parents[1]

# All that decides what `describe` writes, beside the package and its tools.
_DESCRIBER = (
    "specs.py",
    "upstream.py",
    *(f"inside/{name}.py" for name in ("cubins", "describe", "generators", "shortcuts")),
)


@dataclass(frozen=True)
class Upstream:
    """One FlashInfer package and one toolkit."""

    package: Path
    """The `flashinfer` folder."""
    libraries: Sequence[Path]
    """Folders with what it imports."""
    python: Path
    cuda: Path
    fingerprint: str
    """Changes with the package's content. The other paths are named after theirs."""

    @classmethod
    def chosen(cls, choice: str, toolkit: Toolkit) -> Upstream:
        """A version, or the path of a wheel or a checkout."""
        if platform.machine() != "x86_64":
            raise StockError(
                "FlashInfer's generators need PyTorch, which is pinned only for x86_64"
            )
        site = versions.install(choice)
        libraries = [ensure("stock_libraries"), ensure("torch") / "lib/python3.12/site-packages"]
        return cls(site / "flashinfer", libraries, *_tools(toolkit), site.name)

    @classmethod
    def local(cls, package: Path, toolkit: Toolkit) -> Upstream:
        """A package that imports only the standard library."""
        files = sorted(path for path in package.rglob("*") if path.is_file())
        content = (part for path in files for part in (bytes(path), path.read_bytes()))
        return cls(package, [], *_tools(toolkit), store.digest(content))

    def run(
        self,
        program: str,
        arguments: Sequence[str | Path],
        arch: Arch,
        workspace: Path,
        variables: Mapping[str, str] = {},
    ) -> None:
        """Runs a module of `stock.inside`. None of the user's variables reaches it."""
        # The checkout has a folder called flashinfer too, so it comes last.
        import_path = [self.package.parent, *self.libraries, ROOT]
        environment = {
            "CUDA_HOME": str(self.cuda),
            "FLASHINFER_CUDA_ARCH_LIST": str(arch),
            "FLASHINFER_NO_DOWNLOAD": "1",
            "FLASHINFER_WORKSPACE_BASE": str(workspace),
            "HOME": str(workspace),
            "PATH": str(self.cuda / "bin"),
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": os.pathsep.join(map(str, import_path)),
            "XDG_CACHE_HOME": str(store.root().parent),
            **variables,
        }
        # A pinned package keeps its bytecode, which saves seconds; a local one is left as it is.
        python: list[str | Path] = [self.python, "-PS" if self.libraries else "-BPS"]
        command = [*python, "-m", f"stock.inside.{program}", *arguments]
        result = subprocess.run(
            command, cwd=workspace, env=environment, text=True, capture_output=True, check=False
        )
        if result.returncode:
            raise StockError(f"{program} failed for {arch}:\n{result.stdout}{result.stderr}")

    def catalogue(self, arch: Arch) -> specs.Catalogue:
        """Runs the generators, unless some checkout has done so for the same inputs."""

        def describe(folder: Path) -> None:
            store.say(f"running FlashInfer's generators for {arch}")
            with TemporaryDirectory() as workspace:
                self.run("describe", [folder], arch, Path(workspace))

        inputs = [self.fingerprint, arch, self.python, self.cuda, *self.libraries]
        key = [str(each).encode() for each in inputs]
        key += [(ROOT / "stock" / name).read_bytes() for name in _DESCRIBER]
        return specs.read(store.cached(f"stock_specs_sm{arch.number}", key, describe))

    def catalogues(self, archs: Sequence[Arch]) -> dict[Arch, specs.Catalogue]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return dict(zip(archs, pool.map(self.catalogue, archs), strict=True))


def _tools(toolkit: Toolkit) -> tuple[Path, Path]:
    cuda = ensure(f"cuda_{toolkit.major}{toolkit.minor}") / "cuda"
    return ensure("python") / "bin/python3.12", cuda
