"""Writes a wheel whose bytes depend on nothing but the names and contents of its files."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

Content = bytes | Path | zipfile.Path


def members(wheel: Path) -> tuple[dict[str, Content], dict[str, Content]]:
    """Returns the files that a wheel installs, and apart from them those of its dist-info."""
    archive = zipfile.ZipFile(wheel)
    payload: dict[str, Content] = {}
    info: dict[str, Content] = {}
    for name in archive.namelist():
        top, _, rest = name.partition("/")
        if not top.endswith(".dist-info"):
            payload[name] = zipfile.Path(archive, name)
        elif rest not in ("RECORD", "WHEEL"):
            info[rest] = zipfile.Path(archive, name)
    return payload, info


def read(content: Content) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def _add(wheel: zipfile.ZipFile, name: str, content: bytes) -> tuple[str, str, int]:
    """Adds a file with a fixed date, and returns its row of RECORD."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (0o100755 if content.startswith((b"\x7fELF", b"#!")) else 0o100644) << 16
    wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    sha256 = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return name, f"sha256={sha256.decode()}", len(content)


def write(path: Path, payload: Mapping[str, Content], info: Mapping[str, Content]) -> None:
    """Writes the wheel that the file's name describes. WHEEL and RECORD are made here."""
    distribution, version, tag = path.stem.split("-", 2)
    folder = f"{distribution}-{version}.dist-info/"
    pure = str(tag.endswith("-any")).lower()
    about = f"Wheel-Version: 1.0\nGenerator: cuda_wheel\nRoot-Is-Purelib: {pure}\nTag: {tag}\n"
    described = {folder + name: each for name, each in {**info, "WHEEL": about.encode()}.items()}
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as wheel:
        for files in (payload, described):
            rows.writerows(_add(wheel, name, read(files[name])) for name in sorted(files))
        rows.writerow((folder + "RECORD", "", ""))
        _add(wheel, folder + "RECORD", record.getvalue().encode())
