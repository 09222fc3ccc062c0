"""Builds jit-cache wheels for FlashInfer's own package. docs/stock.md is the manual."""
