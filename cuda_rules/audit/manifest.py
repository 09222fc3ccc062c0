"""What a provider's manifest.json claims of the libraries in its folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from cuda_rules import arch
from cuda_rules.audit.checks import Expected
from cuda_rules.audit.errors import Finding
from cuda_rules.audit.library import Library


class Manifest:
    """FlashInfer's own manifests name modules and architectures; ours add `libraries`."""

    def __init__(self, name: str, content: dict[str, Any], default: Expected) -> None:
        self._name = name
        self._modules = set(content["modules"])
        self._gpus = {tag: arch.Arch.parse(tag).gpu for tag in content["cuda_architectures"]}
        entries = content.get("libraries", {})
        self._files = {module: (each["size"], each["sha256"]) for module, each in entries.items()}
        self._expected = {
            module: replace(
                default,
                images=[list(map(arch.Image.parse, names)) for names in each["kernels"].values()],
                gpus=[arch.Arch.parse(gpu).gpu for gpu in each["gpus"]],
                more_images=content["provider_id"] != "all",
                pdl=each["pdl"],
                libraries=[*default.libraries, *each["allowed_libraries"]],
            )
            for module, each in entries.items()
        }

    def _covers(self, library: Library) -> bool:
        return PurePosixPath(self._name).parent in PurePosixPath(library.name).parents

    def expected(self, library: Library) -> Expected | None:
        return self._expected.get(library.module) if self._covers(library) else None

    def check(self, libraries: Sequence[Library]) -> Iterator[Finding]:
        held = {each.module: each for each in libraries if self._covers(each)}
        for module in sorted(self._modules - held.keys()):
            yield Finding("manifest", self._name, f"module {module} is listed but not in the wheel")
        for module, each in held.items():
            if module not in self._modules:
                yield Finding(
                    "manifest", self._name, f"module {module} is in the wheel but not listed"
                )
            elif self._files.get(module, (each.size, each.sha256)) != (each.size, each.sha256):
                yield Finding(
                    "manifest", self._name, f"module {module} is not the file that was listed"
                )
        for tag, gpu in self._gpus.items():
            if not any(each.serves(gpu) for each in held.values()):
                yield Finding("gpu", self._name, f"it lists {tag}, but no module runs on that GPU")
