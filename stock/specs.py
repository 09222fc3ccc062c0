"""What FlashInfer's generators say for one architecture, as `stock.inside.describe` stores it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

FILE = "specs.json"

# Paths start with one of these: the generated Bazel repository, or some place outside it.
REPOSITORY = "{repository}"
ELSEWHERE = "{elsewhere}"

# The repository's folders.
PACKAGE = "package"
GENERATED = "generated"


class Cubin(NamedTuple):
    """What NVRTC compiles for a module to embed."""

    name: str
    source: str
    options: tuple[str, ...]


class Spec(NamedTuple):
    """One module."""

    name: str
    generator: str
    commands: dict[str, str]
    """For each source, the compiler's options as a shell would get them."""
    link_flags: list[str]
    cubins: list[Cubin]
    obstacle: str
    """Why its cubins are not known, if they are not."""


class Catalogue(NamedTuple):
    """The modules of one provider."""

    folder: Path
    """Holds the generated sources."""
    version: str
    specs: list[Spec]
    failures: dict[str, str]
    """For each call of a generator that gave no spec, the reason."""


def read(folder: Path) -> Catalogue:
    content = json.loads((folder / FILE).read_text())
    for spec in content["specs"]:
        spec["cubins"] = [Cubin(name, path, tuple(words)) for name, path, words in spec["cubins"]]
    found = [Spec(**spec) for spec in content["specs"]]
    return Catalogue(folder, content["version"], found, content["failures"])
