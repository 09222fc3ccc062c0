"""Spells C++ symbols as their source does."""

from __future__ import annotations

import ctypes
import re
from contextlib import suppress

_LONGEST = 100
_LENGTH = re.compile(r"(?:_ZN?)?(\d+)")


def _qualified_name(symbol: str) -> str:
    """Reads the namespaces and the name with which a symbol starts."""
    parts, position = [], 0
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    return "::".join(parts) + "..." if parts else symbol


def demangle(symbol: str) -> str:
    """Asks the system's C++ runtime, which declines symbols as long as CUTLASS's kernels have."""
    if not symbol.startswith("_Z"):
        return symbol
    answer = None
    with suppress(OSError):
        function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
        function.restype = ctypes.c_char_p
        answer = function(symbol.encode(), None, None, None)
    name = answer.decode() if answer else _qualified_name(symbol)
    return name if len(name) <= _LONGEST else name[:_LONGEST] + "..."
