"""Measures the whole machine, since Bazel and sccache work in servers. Keep it otherwise idle."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float
    module_mib: float
    """The wheels' modules, compressed. Only some builders add the few KiB of metadata."""


def _busy_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def anonymous_mib() -> float:
    return int(re.findall(r"AnonPages: +(\d+)", Path("/proc/meminfo").read_text())[0]) / 1024


def folder_mib(folder: Path | None) -> float:
    files = folder.rglob("*") if folder else []
    return sum(each.stat().st_size for each in files if each.is_file()) / 2**20


def _module_mib(wheel: Path) -> float:
    with ZipFile(wheel) as archive:
        modules = (each for each in archive.infolist() if each.filename.endswith(".so"))
        return sum(each.compress_size for each in modules) / 2**20


def measure(build: Callable[[], list[Path]], idle_mib: float) -> Cost:
    peak = anonymous_mib()
    start, busy = time.monotonic(), _busy_seconds()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(build)
        while wait([future], timeout=0.1).not_done:
            peak = max(peak, anonymous_mib())
    wall, cpu = time.monotonic() - start, _busy_seconds() - busy
    return Cost(wall, cpu, peak - idle_mib, sum(map(_module_mib, future.result())))
