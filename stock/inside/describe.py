"""Writes one architecture's specs and generated sources into a folder, free of absolute paths."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

from bazel.pins import store
from stock import specs
from stock.inside import cubins, shortcuts
from stock.inside.generators import GENERATOR_OF, Fence, default_specs, reason


class _Relocator:
    """Rewrites paths, and copies each generated folder that they name.

    A copy is named after its content, so what is the same for two architectures or modules has
    the same path, and compiles once.
    """

    def __init__(self, package: Path, generated: Path, output: Path) -> None:
        self.generated = generated
        self._output = output
        self._entry = re.compile(re.escape(f"{generated}/") + r"""([^/\s"'\\]+)""")
        self._copies: dict[str, str] = {}
        self._folders = {
            str(package): f"{specs.REPOSITORY}/{specs.PACKAGE}",
            os.path.realpath(os.environ["FLASHINFER_WORKSPACE_BASE"]): specs.ELSEWHERE,
            os.environ["CUDA_HOME"]: specs.ELSEWHERE,
            str(store.root()): specs.ELSEWHERE,
        }

    def _copy(self, name: str) -> str:
        entry = self.generated / name
        top = self.generated if entry.is_file() else entry
        paths = [entry] if entry.is_file() else sorted(filter(Path.is_file, entry.rglob("*")))
        files = {path.relative_to(top): path.read_bytes() for path in paths}
        if any(folder.encode() in text for folder in self._folders for text in files.values()):
            return f"{specs.ELSEWHERE}/{name}"  # It would compile on this machine only.
        key = store.digest(part for path, text in files.items() for part in (bytes(path), text))
        folder = Path(specs.GENERATED, key[:16])
        for path in files:
            (self._output / folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(top / path, self._output / folder / path)
        return f"{specs.REPOSITORY}/{folder / entry.relative_to(top)}"

    def _copied(self, match: re.Match[str]) -> str:
        if match[1] not in self._copies:
            self._copies[match[1]] = self._copy(match[1])
        return self._copies[match[1]]

    def __call__(self, text: str) -> str:
        text = self._entry.sub(self._copied, text)
        for folder, marker in self._folders.items():
            text = text.replace(folder, marker)
        return text


def _cubins(spec: Any, relocate: _Relocator) -> list[specs.Cubin]:
    found = []
    for name, program in cubins.programs(spec).items():
        source = relocate.generated / f"cubin_{name}" / Path(program.file_name).name
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_bytes(program.source)
        found.append(specs.Cubin(name, relocate(str(source)), (*map(relocate, program.options),)))
    return found


def _describe(spec: Any, relocate: _Relocator, fence: Fence) -> specs.Spec:
    try:
        with fence:
            embedded, obstacle = _cubins(spec, relocate), ""
    except Exception as error:
        embedded, obstacle = [], relocate(reason(error))
    commands = {
        # `compiler -c source FLAGS -o object`
        relocate(each["file"]): relocate(
            each["command"].partition(f" -c {each['file']} ")[2].rpartition(" -o ")[0]
        )
        for each in spec.get_compile_commands()
    }
    return specs.Spec(
        name=spec.name,
        generator=GENERATOR_OF.get(spec.name, spec.name),
        commands=commands,
        link_flags=[relocate(flag) for flag in spec.extra_ldflags or []],
        cubins=embedded,
        obstacle=obstacle,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output

    import_module("flashinfer.aot")
    shortcuts.take()
    found, failures = default_specs()
    package = import_module("flashinfer")
    generated = import_module("flashinfer.jit.env").FLASHINFER_GEN_SRC_DIR
    relocate = _Relocator(Path(package.__path__[0]).resolve(), generated.resolve(), output)
    fence = Fence()
    description = {
        "version": package.__version__,
        "specs": [_describe(spec, relocate, fence)._asdict() for spec in found],
        "failures": {each.name: relocate(each.reason) for each in failures},
    }
    (output / specs.FILE).write_text(json.dumps(description))


if __name__ == "__main__":
    main()
