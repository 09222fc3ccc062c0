"""Fetches buildbox's worker, which of our registries only Debian's testing suite has.

That suite replaces its files, so they have no lock. No build depends on them.
"""

from __future__ import annotations

from pathlib import Path

from bazel.pins import debian, store

_SUITE = "forky"
_SERIES = "1.4."
_PROGRAMS = ("buildbox-casd", "buildbox-run-hosttools", "buildbox-worker")

# The programs need the suite's own C library, so its loader starts them.
_LAUNCHER = """#!/bin/sh
usr="${0%/*}/usr"
lib="$usr/lib/x86_64-linux-gnu"
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/bin/${0##*/}" "$@"
"""


class NotOfferedError(store.FetchError):
    """This host's registries have no buildbox of the series whose options we use."""


def ensure() -> Path:
    """Returns a folder of buildbox's programs, fetching them if need be."""
    return store.cached("buildbox", [_SERIES.encode(), _LAUNCHER.encode()], _install)


def _install(folder: Path) -> None:
    if not debian.is_host():
        raise NotOfferedError("buildbox comes from Debian, and this host is not Debian")
    offered = False
    try:
        with debian.private_apt(_SUITE) as (apt, state):
            # With an empty status file, apt takes every dependency from the suite.
            (state / "status").touch()
            apt += [f"-oDir::State::Status={state}/status", "-oDebug::NoLocking=true"]
            apt += ["install", "--yes", "--no-install-recommends", f"buildbox={_SERIES}*"]
            store.run([*apt, "--simulate"])
            offered = True
            store.run([*apt, "--download-only"])
            for archive in state.glob("archives/*.deb"):
                store.run(["dpkg-deb", "--extract", archive, folder])
    except store.FetchError as error:
        if offered:
            raise
        raise NotOfferedError(f"Debian {_SUITE} offers no buildbox {_SERIES}*: {error}") from error
    for name in _PROGRAMS:
        (folder / name).write_text(_LAUNCHER)
        (folder / name).chmod(0o755)
