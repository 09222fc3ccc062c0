"""Calls FlashInfer's spec generators offline, for the list in `FLASHINFER_CUDA_ARCH_LIST`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

# `aot` calls generators through its own names, except those that it imports late from `comm`.
_CALLED_THROUGH = ("flashinfer.aot", "flashinfer.jit.comm")
_GENERATOR = re.compile(r"_?gen_(?!all_)\w+_(module\w*|aot_specs)")
_NVCC_QUERIES = (["--version"], ["--list-gpu-arch"])

# By a module's name, the innermost generator that has returned it.
GENERATOR_OF: dict[str, str] = {}


class NotOfflineError(Exception):
    """A generator wants more than its own package."""


@dataclass(frozen=True)
class Failure:
    """Stands in for the spec, or the list of specs, of a generator that raised."""

    name: str
    reason: str

    def __iter__(self) -> Iterator[Failure]:
        yield self


def reason(error: Exception) -> str:
    if isinstance(error, NotOfflineError):
        return str(error)
    if "FLASHINFER_NO_DOWNLOAD" in str(error):
        return "it downloads files"
    return f"it raised {type(error).__name__}: {error}"


def _surviving(name: str, generator: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = generator(*arguments, **keywords)
        except Exception as error:
            words = [*map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items())]
            return Failure(f"{name}({', '.join(words)})", reason(error))
        for spec in result if isinstance(result, list | tuple) else [result]:
            GENERATOR_OF.setdefault(getattr(spec, "name", ""), name)
        return result

    return call


class Fence:
    """Within it, Python may not use the network, and runs programs only to query nvcc."""

    def __init__(self) -> None:
        self.up = False
        sys.addaudithook(self._check)  # A hook cannot be removed.

    def __enter__(self) -> None:
        self.up = True

    def __exit__(self, *_: object) -> None:
        self.up = False

    def _check(self, event: str, details: tuple[Any, ...]) -> None:
        if not self.up:
            return
        if event in ("socket.connect", "socket.getaddrinfo"):
            raise NotOfflineError("it uses the network")
        if event == "subprocess.Popen" and list(details[1][1:]) not in _NVCC_QUERIES:
            raise NotOfflineError(f"it runs {Path(details[0]).name}")


def default_specs() -> tuple[list[Any], list[Failure]]:
    """Returns the specs of FlashInfer's own wheels, and the generators that gave none."""
    modules = [import_module(name) for name in _CALLED_THROUGH]
    for module in modules:
        for name, generator in list(vars(module).items()):
            if _GENERATOR.fullmatch(name):
                setattr(module, name, _surviving(name, generator))
    if "torch" in sys.modules:  # Without CUDA it ignores the variable, and a generator asks it.
        vars(import_module("torch.utils.cpp_extension"))["CUDA_HOME"] = os.environ["CUDA_HOME"]

    aot = modules[0]
    options = {
        key + "_" if isinstance(value, list) else key: value
        for key, value in aot.get_default_config().items()
    }
    with Fence():
        results = aot.gen_all_modules(sm_capabilities=aot.detect_sm_capabilities(), **options)
    return (
        [each for each in results if not isinstance(each, Failure)],
        [each for each in results if isinstance(each, Failure)],
    )
