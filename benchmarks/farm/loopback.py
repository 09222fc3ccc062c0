"""A whole farm on this machine: PostgreSQL, BuildGrid and buildbox workers."""

from __future__ import annotations

import argparse
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bazel.pins import conda, install, store
from benchmarks.farm import buildbox


class Farm:
    """Starts the servers. They stop, and their files go, when `cleanup` closes."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.programs = buildbox.ensure()
        # A short path, since it holds Unix sockets.
        self.folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="farm-", dir="/tmp")))
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._endpoint = unused.getsockname()
        self.address = "{}:{}".format(*self._endpoint)
        self._start_buildgrid(self._start_database())

    def add_worker(self, name: str, runner: Path | None = None) -> subprocess.Popen[bytes]:
        """Starts a worker that runs one action at a time, and its cache of inputs."""
        server = f"http://{self.address}"
        cache = self.folder / f"{name}.sock"
        casd = [f"--cas-remote={server}", f"--bind=unix:{cache}", str(self.folder / name)]
        self._start(f"{name}-casd", [self.programs / "buildbox-casd", *casd], ready=cache.exists)
        worker: list[str | Path] = [
            self.programs / "buildbox-worker",
            f"--bots-remote={server}",
            f"--cas-remote=unix:{cache}",
            f"--buildbox-run={runner or self.programs / 'buildbox-run-hosttools'}",
            "--runner-arg=--staging-mode=copy-or-link",
            "--runner-arg=--clearenv",
            "--max-wait-time=5",
            "--bots-retry-limit=10",
            "--platform=OSFamily=linux",
            *(f"--platform=memory={512 << power}" for power in range(6)),
        ]
        return self._start(name, [*worker, name])

    def _copy_postgresql(self) -> Path:
        """PostgreSQL refuses to run as root, and another user cannot read root's bundles."""
        # Its programs hold their folder's path, so the new path must be as long as the old.
        home = Path(f"/tmp/{secrets.token_hex(8)}"[: len(conda.NO_PREFIX)])
        home.mkdir()
        self._cleanup.callback(shutil.rmtree, home)
        store.copy(install.ensure("postgresql"), home)
        for program in (home / "bin/initdb", home / "bin/postgres"):
            program.write_bytes(program.read_bytes().replace(conda.NO_PREFIX.encode(), bytes(home)))
        return home

    def _start_database(self) -> str:
        home = self._copy_postgresql()
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        options: dict[str, Any] = {"cwd": home, "env": {"TZ": "UTC"}}
        if account:
            shutil.chown(home, account.pw_uid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        home.chmod(0o700)
        initdb = ["bin/initdb", "--pgdata=data", "--username=farm", "--auth=trust", "--no-sync"]
        subprocess.run([*initdb, "--encoding=UTF8"], check=True, stdout=subprocess.PIPE, **options)
        probe = [str(home / "bin/pg_isready"), "--quiet", f"--host={home}", "-Ufarm", "-dpostgres"]
        self._start(
            "postgres",
            ["bin/postgres", "-D", "data", "-F", "-k", home, "--listen_addresses="],
            ready=lambda: subprocess.call(probe, **options) == 0,
            **options,
        )
        return f"postgresql+psycopg2://farm@/postgres?host={home}"

    def _start_buildgrid(self, database: str) -> None:
        python = install.ensure("python") / "bin/python3"
        bgd: list[str | Path] = [python, "-Bc", "from buildgrid.server.app import cli; cli()"]
        environment = {
            "FARM_ADDRESS": self.address,
            "FARM_DATABASE": database,
            "FARM_FILES": str(self.folder / "files"),
            "PYTHONPATH": str(install.ensure("buildgrid") / "site"),
        }
        subprocess.run([*bgd, "migrate", "apply", database], check=True, env=environment)
        config = Path(__file__).with_name("buildgrid.yml")
        self._start("buildgrid", [*bgd, "server", "start", config], self._listens, env=environment)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(self._endpoint) == 0

    def _start(
        self,
        name: str,
        command: Sequence[str | Path],
        ready: Callable[[], bool] = lambda: True,
        **options: Any,
    ) -> subprocess.Popen[bytes]:
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, start_new_session=True, **options
            )
        self._cleanup.callback(_stop, process)
        while not ready():
            if process.poll() is not None:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a server with all that it started. SIGINT lets PostgreSQL free its shared memory."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(2)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running() -> Iterator[Farm]:
    """Yields a farm that has no workers yet."""
    # Left alone, this signal would end Python at once and leave the servers running.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        cleanup.callback(signal.signal, signal.SIGTERM, previous)
        yield Farm(cleanup)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    count = parser.parse_args().workers
    try:
        with suppress(KeyboardInterrupt), running() as farm:
            for index in range(count):
                farm.add_worker(f"worker{index}")
            print(f"The logs are in {farm.folder}. Ctrl-C stops the farm. Build with:")
            print(f"  --config=remote --remote_executor=grpc://{farm.address}", flush=True)
            signal.pause()
    except store.FetchError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
