"""Lists, for each GPU of a build, the modules that the package can ask for there."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from bazel.modules import spec
from cuda_rules import arch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", type=Path, required=True, help="the package's modules.json")
    parser.add_argument("--archs", required=True, help="the build's architecture list")
    parser.add_argument("--toolkit", type=arch.Toolkit.parse, required=True)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()

    listed, modules = arch.parse_list(args.archs, args.toolkit), spec.read(args.api).modules
    required = {
        str(gpu): [module.name for module in modules if module.serves(listed, args.toolkit, gpu)]
        for gpu in arch.listed_gpus(listed)
    }
    args.output.write_text(json.dumps(required))


if __name__ == "__main__":
    main()
