"""Checks `cpu_independent`: the shared device code must be what this CPU's own compile gives."""

from __future__ import annotations

import argparse
import difflib
import re
import sys
from itertools import islice
from pathlib import Path

# The front end numbers its temporaries and labels as it goes through the headers.
_NUMBERED = re.compile(r"\b(?:__T|__nv_\w*?_)\d+\b|\$L__\w+")


def _lines(path: Path) -> list[str]:
    """Returns the lines that mean something, with numbered names counted from the first."""
    names: dict[str, str] = {}
    text = re.sub(r"(?m)^\s*(#|//|\.loc\b|\.file\b).*\n", "", path.read_text())
    return _NUMBERED.sub(lambda m: names.setdefault(m[0], f"name{len(names)}"), text).splitlines()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--what", required=True)
    parser.add_argument("--pair", nargs=2, type=Path, action="append", metavar=("SHARED", "OWN"))
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()

    for shared, own in options.pair:
        if _lines(shared) != _lines(own):
            difference = difflib.unified_diff(
                _lines(shared), _lines(own), "x86_64", "this CPU", n=1, lineterm=""
            )
            shown = "\n".join(islice(difference, 24)) if own.stat().st_size else "It fails here."
            sys.exit(
                f"{options.what} is declared cpu_independent, but {shared.name} differs on this "
                f"CPU. Remove the declaration or the difference.\n{shown}"
            )
    options.output.touch()


if __name__ == "__main__":
    main()
