"""Starts the pinned Bazel."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bazel.bootstrap import project, rule_sets
from bazel.pins import store
from bazel.pins.install import ensure


def _command(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    host = f"{platform.system()} {platform.machine()}"
    if host not in ("Linux x86_64", "Linux aarch64"):
        raise store.FetchError(f"the compilers need Linux on x86_64 or aarch64; this is {host}")
    prefix = ensure("bazel")
    # The helpers that this build of Bazel unpacks for itself cannot find their libraries; those
    # that the package ships can. Its own wrapper script is avoided: it splits quoted arguments.
    install_base = next((prefix / "share/bazel/install").iterdir())
    startup = [f"--install_base={install_base}"]
    java = [
        # Java would otherwise take the meaning of `~` in options from the password file.
        f"-Duser.home={Path.home()}",
        # The first server to exit saves its loaded classes, and later ones start from those.
        "-XX:+AutoCreateSharedArchive",
        f"-XX:SharedArchiveFile={prefix / 'server.jsa'}",
    ]
    startup += [f"--host_jvm_args={option}" for option in java]
    here = project.read(Path.cwd(), arguments)
    if (source := rule_sets.source(here)) != "registry":
        startup.append(f"--bazelrc={rule_sets.bazelrc(source, here, install_base)}")
    # Bazel knows --version only as its sole argument.
    options = arguments if list(arguments) == ["--version"] else [*startup, *arguments]
    environment = {**os.environ, "JAVA_HOME": str(prefix / "lib/jvm")}
    return [str(prefix / "bin/bazel-real"), *options], environment


def main(arguments: Sequence[str]) -> NoReturn:
    try:
        command, environment = _command(arguments)
        os.execve(command[0], command, environment)
    except (store.FetchError, OSError) as error:
        sys.exit(f"bazelw: {error}")
    except KeyboardInterrupt:
        sys.exit("bazelw: interrupted; the next run goes on from here")
