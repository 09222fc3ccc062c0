"""Grouped GEMMs and the expert layer beside their peers: ``python -m benchmarks.moe``."""
