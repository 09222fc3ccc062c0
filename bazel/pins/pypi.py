"""Wheels from PyPI, through pip."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bazel.pins.store import run


def _install_command(pip: Sequence[str | Path], target: str | Path, cpu: str) -> list[str | Path]:
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, 29))]
    return [
        *pip,
        "install",
        "--quiet",
        "--no-compile",
        "--only-binary=:all:",
        "--python-version=3.12",
        *(f"--platform={tag}_{cpu}" for tag in tags),
        f"--target={target}",
    ]


def resolve(pip: Sequence[str | Path], specs: Sequence[str], cpu: str, *, solve: bool) -> list[str]:
    """Returns `name version sha256` for the newest wheels that fit."""
    options = ["--dry-run", "--ignore-installed", "--report=-", *([] if solve else ["--no-deps"])]
    with TemporaryDirectory() as unused:
        report = json.loads(run([*_install_command(pip, unused, cpu), *options, *specs]))
    return sorted(
        "{name} {version} {sha256}".format(
            **wheel["metadata"], **wheel["download_info"]["archive_info"]["hashes"]
        )
        for wheel in report["install"]
    )


def install(pip: Sequence[str | Path], pins: Sequence[str], folder: Path, cpu: str) -> None:
    """Installs exactly the pinned wheels. pip checks each download against its hash."""
    with TemporaryDirectory() as scratch:
        requirements = Path(scratch, "requirements.txt")
        lines = ["{}=={} --hash=sha256:{}\n".format(*pin.split()) for pin in pins]
        requirements.write_text("".join(lines))
        options = ["--no-deps", "--require-hashes", f"--requirement={requirements}"]
        run([*_install_command(pip, folder, cpu), *options])
