"""Times the providers for both CPUs against FlashInfer's own ninja build. Needs an idle machine."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins import store
from benchmarks.build import meter
from benchmarks.build.with_bazel import Bazel, copy_checkout
from cuda_rules.arch import Arch, ArchError
from stock import reference
from stock.errors import StockError
from stock.upstream import Upstream

_CPUS = ("x86_64", "aarch64")
_TARGETS = [f"providers_{cpu}_cu130" for cpu in _CPUS]
_ARCHS = "7.5 8.0 8.9 9.0a 10.0a 10.3a 12.0f 12.1a"
_MODULES = "cascade fp4_kv_dequant page silu_and_mul"


def _with_ninja(
    upstream: Upstream, providers: Mapping[Arch, Sequence[str]], into: Path
) -> list[Path]:
    """Gives each core a provider, so that none idles while generators run or a module is linked."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [
            pool.submit(reference.build, upstream, modules, arch, cpu, into, jobs=1)
            for arch, modules in providers.items()
            for cpu in _CPUS
        ]
        return [each.result() for each in builds]


class _Clone:
    """A copy of the checkout, built with a disk cache of its own."""

    def __init__(self, scratch: Path, args: argparse.Namespace) -> None:
        self._sources = copy_checkout(scratch / "sources")
        self.bazel = Bazel(self._sources, scratch / "bazel")
        self._build = [
            "build",
            f"--disk_cache={scratch}/cache",
            f"--repo_env=FLASHINFER_STOCK_VERSION={args.version}",
            f"--repo_env=FLASHINFER_CUDA_ARCH_LIST={args.archs}",
            *(f"//stock:{name}" for name in _TARGETS),
        ]
        self._modules = args.modules

    def reset(self) -> None:
        """Becomes a fresh clone whose downloads are done, but whose targets are not written."""
        self.bazel.close()
        self.bazel.bazelw(*self._build, "--nobuild", "--repo_env=FLASHINFER_STOCK_MODULES=spdlog")
        self.bazel.bazelw("shutdown")

    def build(self) -> list[Path]:
        self.bazel.bazelw(*self._build, f"--repo_env=FLASHINFER_STOCK_MODULES={self._modules}")
        return list(self._sources.glob("bazel-bin/stock/providers_*/*linux*.whl"))


def _measure(args: argparse.Namespace, scratch: Path) -> dict[str, meter.Cost]:
    upstream, providers = reference.select(args)
    clone, costs = _Clone(scratch, args), {}
    try:
        clone.reset()
        idle_mib = meter.anonymous_mib()
        for arch in providers:  # So that the generators are timed.
            shutil.rmtree(upstream.catalogue(arch).folder)
        costs["Bazel, cold"] = meter.measure(clone.build, idle_mib)
        clone.reset()
        costs["Bazel, a fresh clone with warm caches"] = meter.measure(clone.build, idle_mib)
    finally:
        clone.bazel.close()
    costs["ninja"] = meter.measure(partial(_with_ninja, upstream, providers, scratch), idle_mib)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m stock.benchmark", description=__doc__)
    reference.add_selection(parser, archs=_ARCHS, modules=_MODULES)
    try:
        with TemporaryDirectory() as scratch:
            costs = _measure(parser.parse_args(), Path(scratch))
    except (StockError, store.FetchError, ArchError) as error:
        sys.exit(str(error))
    print("| builder | wall s | CPU s | peak MiB | modules MiB | ninja's wall time over it |")
    print("|---|---|---|---|---|---|")
    for name, cost in costs.items():
        ratio = costs["ninja"].wall_s / cost.wall_s
        print("| {} | {:.1f} | {:.0f} | {:.0f} | {:.2f} | {:.2f} |".format(name, *cost, ratio))


if __name__ == "__main__":
    main()
