"""What the project in which Bazel is about to run asks of a registry."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_OWN_NAME = "flashinfer_bazel"
# Overrides that supply a module's files. The other two only choose among a registry's versions.
_SOURCES = ("archive_override", "git_override", "local_path_override")


@dataclass(frozen=True)
class Project:
    is_outside: bool
    """Whether it is another module than this one."""
    names_this_module: bool
    versions: dict[str, str]
    """The version of each module that it leaves to a registry."""
    overridden: set[str]
    """The modules whose files it supplies itself."""


def _calls(root: Path, file: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields the calls of a module file, with their literal keywords. Starlark parses as Python."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return  # Bazel reports it better.
    for node in nodes:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            continue
        if node.func.id == "include" and node.args and isinstance(node.args[0], ast.Constant):
            included = root / str(node.args[0].value).replace(":", "/").lstrip("/")
            yield from _calls(root, included) if included != file else ()
        keywords = ((each.arg, each.value) for each in node.keywords)
        yield node.func.id, {k: str(v.value) for k, v in keywords if k and type(v) is ast.Constant}


def read(folder: Path, arguments: Sequence[str]) -> Project:
    """Reads the project that holds a folder, given Bazel's command line."""
    root = next((up for up in [folder, *folder.parents] if (up / "MODULE.bazel").is_file()), folder)
    calls = list(_calls(root, root / "MODULE.bazel"))
    settings = [rc.read_text(errors="replace") for rc in root.glob("*.bazelrc") if rc.is_file()]
    options = re.sub(r"(?m)^\s*#.*", "", "\n".join([*settings, *arguments]))
    overridden = set(re.findall(r"""--override_module[=\s]+["']?([\w.-]+)=""", options))
    overridden |= {keywords.get("module_name", "") for call, keywords in calls if call in _SOURCES}
    names = [keywords.get("name") for call, keywords in calls if call == "module"]
    versions = {
        keywords["name"]: keywords.get("version", "")
        for call, keywords in calls
        if call == "bazel_dep" and keywords.get("name", _OWN_NAME) not in {_OWN_NAME, *overridden}
    }
    named = any(keywords.get("name") == _OWN_NAME for _, keywords in calls)
    return Project(bool(calls) and names != [_OWN_NAME], named, versions, overridden)
