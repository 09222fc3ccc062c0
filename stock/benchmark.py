"""Times the providers for both CPUs against FlashInfer's own build with sccache.

It builds one release cold, and then the next on that one's caches. It needs an idle machine.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins import store
from bazel.pins.install import ensure
from benchmarks.build import meter
from benchmarks.build.with_bazel import Bazel, copy_checkout
from cuda_rules.arch import Arch, ArchError
from stock import reference
from stock.errors import StockError
from stock.upstream import Upstream

_CPUS = ("x86_64", "aarch64")
_ARCHS = "7.5 8.0 8.9 9.0a 10.0a 10.3a 12.0f"
_MODULES = "gemm batch_decode_*_q_f16_*_kv_f16_*_qk_64_*_swa_False_*_cap_False"

_Providers = Mapping[Arch, Sequence[str]]


@contextmanager
def _sccache(scratch: Path) -> Iterator[dict[str, str]]:
    """Runs a server, and yields the variables with which FlashInfer's build uses it."""
    program = ensure("build_peers") / "bin/sccache"
    variables = {
        "FLASHINFER_CXX_LAUNCHER": str(program),
        "FLASHINFER_NVCC_LAUNCHER": str(program),
        "SCCACHE_DIR": f"{scratch}/sccache",
        "SCCACHE_IDLE_TIMEOUT": "0",
        "SCCACHE_SERVER_UDS": f"{scratch}/socket",
    }
    control = partial(subprocess.run, env=os.environ | variables, stdout=sys.stderr, check=True)
    control([program, "--start-server"])
    try:
        yield variables
    finally:
        control([program, "--stop-server"])


def _time_ninja(upstream: Upstream, providers: _Providers, scratch: Path) -> meter.Cost:
    """Builds every release at the same paths, since those are part of sccache's keys."""
    package = scratch / "site/flashinfer"
    shutil.rmtree(package.parent, ignore_errors=True)
    shutil.copytree(upstream.package.parent, package.parent)

    def build(variables: Mapping[str, str]) -> list[Path]:
        # Each core gets a provider, so that none idles while generators run or a module is linked.
        one = partial(reference.build, replace(upstream, package=package), more=variables)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            builds = [
                pool.submit(one, modules, arch, cpu, scratch, jobs=1)
                for arch, modules in providers.items()
                for cpu in _CPUS
            ]
            return [each.result() for each in builds]

    with _sccache(scratch) as variables:
        return meter.measure(partial(build, variables), meter.anonymous_mib())


def _time_bazel(bazel: Bazel, args: argparse.Namespace, forget: Sequence[Path]) -> meter.Cost:
    """Starts as a fresh clone whose downloads are done, but whose generators have not run."""
    command = [
        "build",
        f"--disk_cache={bazel.cache}",
        f"--repo_env=FLASHINFER_STOCK_VERSION={args.version}",
        f"--repo_env=FLASHINFER_CUDA_ARCH_LIST={args.archs}",
        *(f"//stock:providers_{cpu}_cu130" for cpu in _CPUS),
    ]

    def build() -> list[Path]:
        bazel.bazelw(*command, f"--repo_env=FLASHINFER_STOCK_MODULES={args.modules}")
        return list(bazel.sources.glob("bazel-bin/stock/providers_*/*linux*.whl"))

    try:
        bazel.bazelw(*command, "--nobuild", "--repo_env=FLASHINFER_STOCK_MODULES=spdlog")
        bazel.bazelw("shutdown")
        for folder in forget:
            shutil.rmtree(folder)
        return meter.measure(build, meter.anonymous_mib())
    finally:
        bazel.close()


def _measure(args: argparse.Namespace, scratch: Path) -> None:
    bazel = Bazel(copy_checkout(scratch / "sources"), scratch / "bazel")
    print("| release | builder | wall s | CPU s | peak MiB | modules MiB |")
    print("|---|---|---|---|---|---|")
    for version in (args.previous, args.version):
        args.version = version
        upstream, providers = reference.select(args)
        described = [upstream.catalogue(arch).folder for arch in providers]
        for name, time in {
            "Bazel": partial(_time_bazel, bazel, args, described),
            "ninja with sccache": partial(_time_ninja, upstream, providers, scratch),
        }.items():
            cost = "{:.1f} | {:.0f} | {:.0f} | {:.2f}".format(*time())
            print(f"| {version or 'newest'} | {name} | {cost} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m stock.benchmark", description=__doc__)
    reference.add_selection(parser, archs=_ARCHS, modules=_MODULES)
    parser.add_argument("--previous", default="0.7.8", help="built first; %(default)s by default")
    try:
        with TemporaryDirectory() as scratch:
            _measure(parser.parse_args(), Path(scratch))
    except (StockError, store.FetchError, ArchError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
