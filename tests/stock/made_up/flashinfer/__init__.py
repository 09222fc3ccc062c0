"""A made-up package with the interface through which FlashInfer describes its modules."""

__version__ = "1.2.post3"
