"""Links relocatable device code, into an object that registers it with the runtime."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from cuda_rules.tools import nvcc, steps


def link(descriptions: Sequence[str], output: str) -> None:
    """Links libraries for the images that all of them have. The rules describe each in a file."""
    libraries = [json.loads(Path(path).read_text()) for path in dict.fromkeys(descriptions)]
    first = libraries[0]
    images = [name for name in first["images"] if all(name in each["images"] for each in libraries)]
    if not images:
        having = "; ".join(f"{each['label']}: {' '.join(each['images'])}" for each in libraries)
        sys.exit(
            f"relocatable libraries that are linked together need an image in common ({having})"
        )

    where = argparse.Namespace(nvcc=Path(first["nvcc"]), cicc=Path(first["cicc"]), cc=first["cc"])
    with steps.folder_beside(output) as folder:
        compilers = steps.Compilers(where, folder)
        command = [
            *nvcc.gencodes(images),
            "--device-link",
            "--cudadevrt=none",
            f"--output-file={steps.SCRATCH}/link.o",
            *(word for each in libraries for word in each["options"] + each["objects"]),
        ]
        for step in nvcc.dry_run(compilers, command, first["cc_flags"], first["toolkit_includes"]):
            sys.stderr.buffer.write(compilers.run(step))
        compilers.file("link.o").replace(output)


if __name__ == "__main__":
    link(sys.argv[2:], sys.argv[1])
