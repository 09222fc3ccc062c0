"""The GEMM part of ``flashinfer-gemm self-test``: every tactic of a device against float64."""

import functools
from collections.abc import Callable, Iterator

import torch

from flashinfer_gemm.gemm.tactics import Catalog, Tactic, catalog_of


def _check(catalog: Catalog, tactic: Tactic) -> None:
    if fault := catalog.fault_of(tactic):
        raise AssertionError(fault)


def _fail(error: str) -> None:
    raise AssertionError(f"it does not load: {error}")


def checks(device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields each tactic's name, and a function that raises AssertionError if it is wrong."""
    catalog = catalog_of(torch.empty(0, device=device).device)  # "cuda" alone has no index.
    for module, error in catalog.errors.items():
        yield module, functools.partial(_fail, error)
    for tactic in catalog.tactics:
        yield tactic.name, functools.partial(_check, catalog, tactic)
