"""The error that the packager sees."""


class StockError(Exception):
    """A request that cannot be met. The message names the cause."""
