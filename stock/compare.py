"""Compares the machine code of a wheel's modules with that in another wheel or zip file.

Exits with 1 if it differs. Symbol names are left out, since they hold hashes of the build's paths.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import sys
import zipfile
from collections import Counter
from io import BytesIO
from pathlib import Path, PurePosixPath

from elftools.elf.elffile import ELFFile

from cuda_rules import arch
from cuda_rules.audit import fatbin

_Code = Counter[tuple[arch.Image, bytes]]


def _code(library: bytes) -> _Code:
    """Counts the functions of a shared library by image and by the hash of their instructions."""
    file, code = BytesIO(library), _Code()
    section = ELFFile(file).get_section_by_name(".nv_fatbin")
    for entries in fatbin.read(file, section["sh_offset"], section["sh_size"]) if section else []:
        for entry in (each for each in entries if each.image.code == "cubin"):
            code.update(
                (entry.image, hashlib.sha256(function.data()).digest())
                for function in ELFFile(BytesIO(entry.code(file))).iter_sections()
                if function.name.startswith(".text.")
            )
    return code


def _modules(wheel: zipfile.ZipFile) -> dict[str, str]:
    return {PurePosixPath(name).stem: name for name in wheel.namelist() if name.endswith(".so")}


def _compare(ours: zipfile.ZipFile, theirs: zipfile.ZipFile) -> bool:
    modules, others = _modules(ours), _modules(theirs)
    same = 0
    for module, name in sorted(modules.items()):
        if module not in others:
            print(f"{module}: not in {theirs.filename}")
            continue
        code, other = _code(ours.read(name)), _code(theirs.read(others[module]))
        if code == other:
            same += 1
            print(f"{module}: the same {code.total()} kernels")
        else:
            print(
                f"{module}: {(code - other).total()} of {code.total()} kernels have no equal, "
                f"nor have {(other - code).total()} of the other's {other.total()}"
            )
    print(f"{same} of {len(modules)} modules are the same")
    return 0 < same == len(modules)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument("wheels", nargs=2, metavar="WHEEL")
    # `bazel run` starts programs in another folder than the user's.
    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""))
    first, second = (folder / name for name in parser.parse_args(arguments).wheels)
    try:
        with zipfile.ZipFile(first) as ours, zipfile.ZipFile(second) as theirs:
            return 0 if _compare(ours, theirs) else 1
    except (OSError, zipfile.BadZipFile) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
