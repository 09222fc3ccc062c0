"""The GEMM part of ``flashinfer-gemm self-test``: every tactic of a device against float64."""

import functools
from collections.abc import Callable, Iterator

import torch

from flashinfer_gemm.gemm import samples
from flashinfer_gemm.gemm.tactics import Catalog, Tactic, catalog_of


def _check(catalog: Catalog, tactic: Tactic, made: list[samples.Sample]) -> None:
    supported = catalog.supported_samples(tactic, made)
    if not supported:
        raise AssertionError("it supports none of the samples")
    for sample in supported:
        if mismatch := samples.mismatch(sample.result(tactic.run), sample.expected()):
            raise AssertionError(f"{sample.name}: {mismatch}")


def checks(device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields each tactic's name, and a function that raises AssertionError if it is wrong."""
    made = samples.make(device)
    catalog = catalog_of(made[0].call.out.device)
    for tactic in catalog.tactics:
        yield tactic.name, functools.partial(_check, catalog, tactic, made)
