"""Runs the linker for GCC, after one device link of all the relocatable code that it is given.

Only the final link knows all of a program's libraries, and the C++ rules have no other hook there.
Two device links would each get their own copy of a shared `__device__` variable.
"""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from pathlib import Path

from cuda_rules.tools import link_device_code, steps

_LIBRARY = "--cuda-relocatable="


def main() -> int:
    program, *given = sys.argv[1:]
    words = [
        word
        for each in given
        for word in (shlex.split(Path(each[1:]).read_text()) if each[:1] == "@" else [each])
    ]
    libraries = [word.removeprefix(_LIBRARY) for word in words if word.startswith(_LIBRARY)]
    if not libraries:
        return subprocess.call([program, *given])

    output = steps.value(words, "-o")
    linked, arguments = Path(output + ".device_link.o"), Path(output + ".arguments")
    try:
        link_device_code.link(libraries, str(linked))
        # The object goes first, since it is what draws the libraries' members from their archives.
        words = [str(linked), *(word for word in words if not word.startswith(_LIBRARY))]
        arguments.write_text("\n".join(re.sub(r"""[\s'"\\]""", r"\\\g<0>", word) for word in words))
        return subprocess.call([program, f"@{arguments}"])
    finally:
        linked.unlink(missing_ok=True)
        arguments.unlink(missing_ok=True)


if __name__ == "__main__":
    sys.exit(main())
