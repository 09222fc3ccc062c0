"""Makes wheels with this repository's rules."""

from __future__ import annotations

import shutil
from pathlib import Path

from benchmarks.build.builder import Job, run


class Bazel:
    def __init__(self, sources: Path, scratch: Path) -> None:
        self._sources = sources
        self._scratch = scratch

    def bazelw(self, *arguments: str) -> None:
        run("./bazelw", f"--output_base={self._scratch}/output", *arguments, cwd=self._sources)

    def reset(self, *, keep_cache: bool) -> None:
        self.close()
        if not keep_cache:
            shutil.rmtree(self._scratch / "cache", ignore_errors=True)
        self.bazelw("build", "--nobuild", "//:wheel_x86_64_cu130", "//:wheel_aarch64_cu130")
        self.bazelw("shutdown")

    def build(self, job: Job) -> list[Path]:
        build = ["build", f"--disk_cache={self._scratch}/cache"]
        if job.split:
            names = [f"providers_{cpu}_cu130" for cpu in job.archs]
        else:
            ((cpu, archs),) = job.archs.items()
            build += [f"--platforms=//bazel/platforms:{cpu}_cu130", f"--//cuda_rules:archs={archs}"]
            names = ["wheel"]
        self.bazelw(*build, *(f"//:{name}" for name in names))
        wheels = [path for name in names for path in self._sources.glob(f"bazel-bin/{name}/*.whl")]
        return [path for path in wheels if any(cpu in path.name for cpu in job.archs)]

    def close(self) -> None:
        self.bazelw("clean", "--expunge")
