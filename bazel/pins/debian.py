"""Debian packages, through apt with a private state: no root and no change to the system."""

from __future__ import annotations

import platform
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins.store import FetchError, digest, run

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_ANY = "any"


def is_host() -> bool:
    return platform.freedesktop_os_release()["ID"] == "debian"


def _release() -> str:
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "sid")


def _mirror() -> str:
    """Returns the mirror from which the host gets its own release."""
    release = _release()
    listing = run(
        ["apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"]
    )
    for suite, uri in (line.split(maxsplit=1) for line in listing.splitlines()):
        if suite in (release, "oldstable", "stable", "testing", "unstable", "sid"):
            return uri
    raise FetchError(f"apt's sources name no mirror for Debian {release}")


@contextmanager
def private_apt(suite: str) -> Iterator[tuple[list[str], Path]]:
    """Yields an apt-get that knows one suite and checks its signature, and its cache folder."""
    with TemporaryDirectory() as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(
            f"deb [signed-by={_KEYRING}] {_mirror()} {suite} main\n"
        )
        # The host's update hooks would touch the system's own caches.
        (state / "apt.conf").write_text("#clear APT::Update;\n")
        apt = [
            "apt-get",
            f"--config-file={state}/apt.conf",
            f"-oDir::Etc::SourceList={state}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={state}/lists",
            f"-oDir::Cache={state}",
            "-oAcquire::Languages=none",
        ]
        run([*apt, "update", "--error-on=any"])
        yield apt, state


@contextmanager
def _unpacked(names: Sequence[str], suite: str | None) -> Iterator[dict[str, tuple[str, Path]]]:
    """Yields each package's upstream version and files."""
    suite = suite or _release()
    with private_apt(suite) as (apt, state):
        run([*apt, "download", *(f"{name}/{suite}" for name in names)], cwd=state)
        packages = {}
        for name in names:
            archive = next(state.glob(f"{name}_*.deb"))
            run(["dpkg-deb", "--extract", archive, state / name])
            version = run(["dpkg-deb", "--field", archive, "Version"]).strip()
            packages[name] = (re.sub(r"^\d+:|[+~].*|-[^-]*$", "", version), state / name)
        yield packages


def _content_hash(files: Path) -> str:
    """Hashes what Bazel reads. Debian's revisions change the rest, such as changelogs."""
    rules = sorted(path for path in (files / "usr/share/bazel").rglob("*") if path.is_file())
    return digest(
        part for path in rules for part in (bytes(path.relative_to(files)), path.read_bytes())
    )


def resolve(versions: Mapping[str, str], suite: str | None) -> list[str]:
    """Returns `name version sha256` for each package, or `name any any` if any will do."""
    pins = []
    with _unpacked(list(versions), suite) as packages:
        for name, (version, files) in packages.items():
            if versions[name] not in ("", version):
                raise FetchError(f"Debian has {name} {version}, not {versions[name]}")
            content = f"{version} {_content_hash(files)}" if versions[name] else f"{_ANY} {_ANY}"
            pins.append(f"{name} {content}")
    return sorted(pins)


def install(pins: Sequence[str], folder: Path, suite: str | None) -> None:
    """Unpacks the pinned packages of a suite, by default the host's own, into one folder."""
    wanted = {name: (version, sha256) for name, version, sha256 in map(str.split, pins)}
    with _unpacked(list(wanted), suite) as packages:
        for name, (version, files) in packages.items():
            if wanted[name] not in ((_ANY, _ANY), (version, _content_hash(files))):
                raise FetchError(
                    f"{name} {version} is not the pinned {wanted[name][0]} by its hash"
                )
            shutil.copytree(files, folder, symlinks=True, dirs_exist_ok=True)
