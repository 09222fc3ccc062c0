"""The two ways in which an audit ends badly."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

_SHOWN_NAMES = 3


class UnreadableError(Exception):
    """The input is not a shared library or wheel, or is damaged."""


def some(names: tuple[str, ...], spell: Callable[[str], str] = str) -> str:
    """Lists the first few names, and counts the rest."""
    rest = len(names) - _SHOWN_NAMES
    return ", ".join(map(spell, names[:_SHOWN_NAMES])) + (f" and {rest} more" if rest > 0 else "")


class Finding(NamedTuple):
    """One reason to refuse a file."""

    check: str
    subject: str
    message: str
    names: tuple[str, ...] = ()
    """The symbols or paths with which the message ends."""

    def sentence(self, spell: Callable[[str], str] = str) -> str:
        return f"{self.message} {some(self.names, spell)}".rstrip()

    def __str__(self) -> str:
        return f"{self.subject}: [{self.check}] {self.sentence()}"
