"""The error for a checkpoint that cannot be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager


class CheckpointError(ValueError):
    """A checkpoint is damaged, does not fit its model, or uses a scheme that has no kernel here."""


@contextmanager
def naming(culprit: object, *others: type[Exception]) -> Iterator[None]:
    """Puts a file's or a layer's name in front of each ValueError, and of the other errors."""
    caught: tuple[type[Exception], ...] = (ValueError, *others)
    try:
        yield
    except caught as error:
        raise CheckpointError(f"{culprit}: {error}") from error
