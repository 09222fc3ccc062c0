"""The program behind rules_python 0.22's `py_wheel`, which Debian does not package."""

from __future__ import annotations

import argparse
import base64
import csv
import hashlib
import io
import re
import zipfile
from pathlib import Path


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("name", "version", "python_tag", "abi", "platform"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("out", "name_file", "input_file_list", "metadata_file"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ("entry_points_file", "description_file"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("strip_path_prefix", "extra_distinfo_file"):
        parser.add_argument(f"--{name}", action="append", default=[])
    return parser.parse_args()


def _payload(listing: Path, prefixes: list[str]) -> dict[str, Path]:
    files = {}
    for line in listing.read_text().splitlines():
        name, _, source = line.partition(";")
        prefix = next((prefix for prefix in prefixes if name.startswith(prefix)), "")
        root = Path(source)
        for path in filter(Path.is_file, [root, *root.rglob("*")]):
            files[str(Path(name.removeprefix(prefix).lstrip("/"), path.relative_to(root)))] = path
    return files


def _dist_info(args: argparse.Namespace, tag: str) -> dict[str, bytes]:
    description = args.description_file.read_text() if args.description_file else ""
    pure = "true" if args.platform == "any" else "false"
    files = {
        "METADATA": f"{args.metadata_file.read_text()}Version: {args.version}\n\n{description}",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: bazel\nRoot-Is-Purelib: {pure}\nTag: {tag}\n",
    }
    if args.entry_points_file:
        files["entry_points.txt"] = args.entry_points_file.read_text() + "\n"
    extra = (each.split(";", 1) for each in args.extra_distinfo_file)
    return {name: text.encode() for name, text in files.items()} | {
        name: Path(source).read_bytes() for name, source in extra
    }


def _add(wheel: zipfile.ZipFile, name: str, content: bytes) -> tuple[str, str, int]:
    """Adds a file with a fixed date and mode, and returns its row of RECORD."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=9)
    sha256 = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return name, f"sha256={sha256.decode()}", len(content)


def main() -> None:
    args = _arguments()
    stem = f"{re.sub(r'[-_.]+', '_', args.name)}-{args.version}"
    tag = f"{args.python_tag}-{args.abi}-{args.platform}"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(args.out, "w") as wheel:
        for name, source in sorted(_payload(args.input_file_list, args.strip_path_prefix).items()):
            rows.writerow(_add(wheel, name, source.read_bytes()))
        for name, content in _dist_info(args, tag).items():
            rows.writerow(_add(wheel, f"{stem}.dist-info/{name}", content))
        rows.writerow((f"{stem}.dist-info/RECORD", "", ""))
        _add(wheel, f"{stem}.dist-info/RECORD", record.getvalue().encode())
    args.name_file.write_text(f"{stem}-{tag}.whl")


if __name__ == "__main__":
    main()
