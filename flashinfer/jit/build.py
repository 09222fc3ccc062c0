"""Compiles one module for one GPU, from the sources and with the flags of the wheels."""

import dataclasses
import functools
import hashlib
import json
import logging
import os
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flashinfer_gemm import arch, env
from flashinfer_gemm.images import loaded_image
from flashinfer_gemm.jit import cache, memory
from flashinfer_gemm.jit.errors import JITError
from flashinfer_gemm.jit.spec import ModuleSpec, Unit
from flashinfer_gemm.jit.toolchain import Toolchain, find_dependency

_log = logging.getLogger("flashinfer_gemm")

_ARCH_LIST = "FLASHINFER_CUDA_ARCH_LIST"
_DEFAULT_MEMORY_MB = 1024
_SHARED_LIBRARY = ["-fPIC", "-fvisibility=hidden"]  # Bazel's rules see to this themselves.
_EXPORTS = "{ global: __tvm_ffi_*; local: *; };\n"


def _listed(gpu: arch.Gpu, toolkit: arch.Toolkit) -> list[arch.Image]:
    """Returns the user's architecture list, or else the one that suits this GPU best."""
    if text := env.text(_ARCH_LIST):
        try:
            return arch.parse_list(text, toolkit, specialise=True)
        except arch.ArchError as error:
            raise JITError(f"{_ARCH_LIST}: {error}") from error
    cubins = [arch.Image(target, "cubin") for target in arch.targets(toolkit)]
    ptx = [arch.Image(image.arch, "ptx") for image in cubins if not image.arch.kind]
    return [image for kind in (cubins, ptx) if (image := arch.best_image(kind, gpu))]


def _run(command: list[str], scratch: Path) -> None:
    verbose = env.flag("FLASHINFER_JIT_VERBOSE")
    if verbose:
        _log.warning("flashinfer-gemm: %s", shlex.join(command))
    result = subprocess.run(
        command,
        cwd=scratch,
        env={**os.environ, "TMPDIR": "."},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise JITError(f"{shlex.join(command)}\nexited with {result.returncode}:\n{result.stdout}")
    if verbose and result.stdout:
        _log.warning("%s", result.stdout.rstrip())


class Build:
    """How a module would be compiled for a GPU. Raises `JITError` if it cannot be."""

    def __init__(self, spec: ModuleSpec, gpu: arch.Gpu, toolchain: Toolchain) -> None:
        self._spec = spec
        self._toolchain = toolchain
        listed = _listed(gpu, toolchain.toolkit)
        self.images: dict[str, arch.Image] = {}
        for unit in spec.kernels:
            image = loaded_image(unit.plan(listed, toolchain.toolkit), gpu)
            if image is None:
                limit = (
                    f" and {_ARCH_LIST}={env.text(_ARCH_LIST)!r}" if env.text(_ARCH_LIST) else ""
                )
                raise JITError(
                    f"{unit.label} has no image for {gpu} with CUDA {toolchain.toolkit}{limit}"
                )
            self.images[unit.label] = image
        self._dependencies = [find_dependency(name) for name in spec.external]

    @functools.cached_property
    def library(self) -> Path:
        """Its place in the cache, which follows from content and never from a path or a time."""
        spec = self._spec
        inputs = [
            self._toolchain.identity,
            [dependency.identity for dependency in self._dependencies],
            [(dataclasses.asdict(unit), self._flags(unit)) for unit in spec.units],
            {name: cache.sha256(spec.root / name) for name in spec.files},
            [env.text(name) for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")],
        ]
        key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:24]
        return cache.folder() / f"{spec.name}-{key}" / f"{spec.name}.so"

    def run(self) -> Path:
        """Returns the library, compiling it unless the cache holds it."""
        try:
            cache.publish_once(self.library, self._compile)
        except OSError as error:
            raise JITError(
                f"cannot build {self._spec.name} in {env.cache_dir()}: {error}; "
                "FLASHINFER_WORKSPACE_BASE moves that folder"
            ) from error
        return self.library

    def _flags(self, unit: Unit) -> list[str]:
        own = [*unit.copts, *(f"-D{define}" for define in unit.defines)]
        if not unit.cuda:
            return [*self._spec.cxx_flags, *_SHARED_LIBRARY, *own]
        image = self.images[unit.label]
        return [
            *self._spec.nvcc_flags,
            f"-Xcompiler={','.join(_SHARED_LIBRARY)}",
            f"-gencode=arch=compute_{image.arch.number},code={image}",
            *(f"-D{define}" for define in arch.image_defines(image.arch)),
            *own,
        ]

    def _compile(self, scratch: Path) -> Path:
        spec, tools = self._spec, self._toolchain
        # nvcc hands paths to a shell and splits them at commas, so it sees only these short links.
        (scratch / "src").symlink_to(spec.root)
        includes = ["-Isrc"]
        folders = [tools.cuda_include, *(p for each in self._dependencies for p in each.includes)]
        for index, folder in enumerate(folders):
            (scratch / f"include{index}").symlink_to(folder)
            includes += ["-isystem", f"include{index}"]

        sources = [(unit, source) for unit in spec.units for source in unit.srcs]
        objects = [f"{index}.o" for index in range(len(sources))]
        commands = []
        for (unit, source), output in zip(sources, objects, strict=True):
            compiler = [tools.nvcc, "-ccbin", tools.cxx] if unit.cuda else [tools.cxx]
            files = ["-c", f"src/{source}", "-o", output]
            commands.append([*map(str, compiler), *self._flags(unit), *includes, *files])
        needs = [unit.memory_mb or _DEFAULT_MEMORY_MB for unit, _ in sources]
        jobs = memory.parallel_jobs(needs, memory.available_mb())

        _log.warning(
            "flashinfer-gemm: compiling %s for %s with CUDA %s, %d of %d sources at once, into %s",
            spec.name,
            " ".join(sorted({str(image) for image in self.images.values()})),
            tools.toolkit,
            jobs,
            len(commands),
            self.library.parent,
        )
        start = time.monotonic()
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(functools.partial(_run, scratch=scratch), commands))
        (scratch / "exports").write_text(_EXPORTS)
        libraries = [tools.cudart, *(p for each in self._dependencies for p in each.libraries)]
        # libtvm_ffi 0.1.11 exports parts of libstdc++, which must not be taken from there.
        link = [tools.cxx, "-shared", *objects, "-lstdc++", *libraries, "-o", "module.so"]
        link += [
            "-Wl,--version-script=exports,-z,defs",
            "-Xlinker",
            f"-rpath={tools.cudart.parent}",
        ]
        _run([str(word) for word in link], scratch)
        _log.warning("flashinfer-gemm: compiled %s in %.0f s", spec.name, time.monotonic() - start)
        return scratch / "module.so"
