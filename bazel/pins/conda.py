"""conda-forge packages, through rattler.

rattler is itself a bundle, so it is imported only inside these functions. Its configuration
files and conda's `CONDA_CHANNEL_ALIAS` choose the mirror.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from bazel.pins.store import FetchError

# What a bundle that is not `fixed` takes for the folder in which it is installed.
NO_PREFIX = "/nonexistent"

_SUBDIRS: dict[str, Any] = {
    "aarch64": ("linux-aarch64", "noarch"),
    "x86_64": ("linux-64", "noarch"),
}
# The oldest glibc and kernel that a build host may have.
_HOST = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}

_T = TypeVar("_T")


def _call(work: Callable[[Any, Any, Any], Coroutine[Any, Any, _T]]) -> _T:
    """Runs `work(channel, gateway, config)` under the user's settings."""
    import asyncio

    import rattler

    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = rattler.Channel("conda-forge", rattler.ChannelConfig(alias) if alias else None)
    try:
        config = rattler.Config.load_from_default_locations("rattler")
        return asyncio.run(work(channel, rattler.Gateway.from_config(config), config))
    except Exception as error:  # rattler's errors share no base class.
        raise FetchError(f"conda-forge: {error}") from error


def _pin(record: Any) -> str:
    return f"{record.name.normalized} {record.version} {record.build} {record.sha256.hex()}"


def resolve(specs: Sequence[str], cpu: str, *, solve: bool) -> list[str]:
    """Returns `name version build sha256` for the newest packages that fit."""
    import rattler

    host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _HOST.items()
    ]

    async def work(channel: Any, gateway: Any, _config: Any) -> list[Any]:
        if solve:
            return list(
                await rattler.solve([channel], specs, gateway, _SUBDIRS[cpu], virtual_packages=host)
            )
        newest = []
        for spec in specs:
            found = await gateway.query([channel], _SUBDIRS[cpu], [spec], recursive=False)
            newest.append(max(record for subdir in found for record in subdir))
        return newest

    return sorted(_pin(record) for record in _call(work))


def install(pins: Sequence[str], folder: Path, cpu: str, *, fixed: bool) -> None:
    """Installs exactly the pinned packages. rattler checks each download against its hash."""
    import rattler

    async def work(channel: Any, gateway: Any, config: Any) -> None:
        specs = ["{} =={} {}".format(*pin.split()) for pin in pins]
        found = await gateway.query([channel], _SUBDIRS[cpu], specs, recursive=False)
        offered = {_pin(record): record for subdir in found for record in subdir if record.sha256}
        if missing := [pin for pin in pins if pin not in offered]:
            raise LookupError("no package with this version, build and hash: " + ", ".join(missing))
        await rattler.install(
            [offered[pin] for pin in pins],
            folder,
            config=config,
            execute_link_scripts=False,
            show_progress=sys.stderr.isatty(),
            alternative_target_prefix=None if fixed else NO_PREFIX,
        )

    _call(work)
