"""Completes a provider's manifest, and lists the modules that the audit must find beside it."""

from __future__ import annotations

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

from cuda_rules import arch


def required_modules(api: dict[str, Any], listed: list[arch.Image], toolkit: arch.Toolkit, gpus: list[arch.Gpu]) -> list[str]:
    """Returns the modules that the Python package could ask for on any of these GPUs."""
    required = []
    for name, module in api["modules"].items():
        kernels = [unit for unit in module["units"] if unit["cuda"]]
        plans = [arch.plan(listed, toolkit, min_arch=k["min_arch"], archs=k["archs"]) for k in kernels]
        if any(all(arch.best_image(images, gpu) for images in plans) for gpu in gpus):
            required.append(name)
    return required


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draft", type=json.loads, required=True, help="the manifest, with paths for hashes")
    parser.add_argument("--archs", required=True, help="the build's architecture list")
    parser.add_argument("--api", type=Path, required=True, help="the package's modules.json")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--audit-options", type=Path, required=True)
    args = parser.parse_args()

    manifest = args.draft
    for library in manifest["libraries"].values():
        path = Path(library.pop("path"))
        with path.open("rb") as file:
            library.update(size=path.stat().st_size, sha256=hashlib.file_digest(file, "sha256").hexdigest())
    args.manifest.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")

    toolkit = arch.Toolkit.parse(manifest["toolkit"])
    gpus = [arch.Arch.parse(tag).gpu for tag in manifest["cuda_architectures"]]
    required = required_modules(json.loads(args.api.read_text()), arch.parse_list(args.archs, toolkit), toolkit, gpus)
    args.audit_options.write_text("".join(f"--require={name}\n" for name in required))


if __name__ == "__main__":
    main()
