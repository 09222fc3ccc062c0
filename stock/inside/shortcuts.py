"""Spares the generators the work that they repeat for each module, which is half of their time."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any


def _compile_templates_once(environment: Any) -> None:
    compile, compiled = environment.compile, {}

    def remembering(self: Any, *arguments: Any, **keywords: Any) -> Any:
        settings = [value for value in vars(self).values() if isinstance(value, str | bool | None)]
        key = (*arguments, *keywords.items(), *settings, *self.extensions, *self.filters.items())
        if key not in compiled:
            compiled[key] = compile(self, *arguments, **keywords)
        return compiled[key]

    environment.compile = remembering


def take() -> None:
    """Call this once the package is imported."""
    vars(os.path)["realpath"] = cache(os.path.realpath)
    if "jinja2" in sys.modules:
        _compile_templates_once(sys.modules["jinja2"].Environment)
