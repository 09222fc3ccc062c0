"""Pinned bundles of conda-forge, PyPI and Debian packages."""
