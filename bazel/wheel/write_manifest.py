"""Completes a provider's manifest, and lists the modules that the audit must find beside it."""

from __future__ import annotations

import argparse
import hashlib
import json
from pathlib import Path

from bazel.modules import spec
from cuda_rules import arch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--draft", type=Path, required=True, help="the manifest, with paths for hashes"
    )
    parser.add_argument("--archs", required=True, help="the build's architecture list")
    parser.add_argument("--api", type=Path, help="the package's modules.json")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--audit-options", type=Path, required=True)
    args = parser.parse_args()

    manifest = json.loads(args.draft.read_text())
    for library in manifest["libraries"].values():
        path = Path(library.pop("path"))
        with path.open("rb") as file:
            library.update(
                size=path.stat().st_size, sha256=hashlib.file_digest(file, "sha256").hexdigest()
            )
    args.manifest.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")

    toolkit = arch.Toolkit.parse(manifest["toolkit"])
    gpus = [arch.Arch.parse(tag).gpu for tag in manifest["cuda_architectures"]]
    listed = arch.parse_list(args.archs, toolkit)
    required = [
        module.name
        for module in (spec.read(args.api).modules if args.api else [])
        if any(module.serves(listed, toolkit, gpu) for gpu in gpus)
    ]
    args.audit_options.write_text("".join(f"--require={name}\n" for name in required))


if __name__ == "__main__":
    main()
