"""The two ways in which an audit ends badly."""

from __future__ import annotations

from typing import NamedTuple


class UnreadableError(Exception):
    """The input is not a shared library or wheel, or is damaged."""


class Finding(NamedTuple):
    """One reason to refuse a file."""

    check: str
    subject: str
    message: str

    def __str__(self) -> str:
        return f"{self.subject}: [{self.check}] {self.message}"
