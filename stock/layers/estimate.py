"""Scales what the loaded samples cost up to a whole release, for both CPUs.

A source counts as its generator's sample's do, or as the mean of all where that was not built.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from benchmarks.farm.simulate import Action
from stock.layers.survey import Survey
from stock.translate import Module

_CPUS = ("x86_64", "aarch64")
_FOR_MODULE = ("CppLink", "CudaAudit", "CudaWheel", "bytes")


class Estimate:
    """A release's sizes and actions, from the results of the layer `load`."""

    def __init__(self, survey: Survey, loaded: Mapping[str, Mapping[str, Any]]) -> None:
        self._survey = survey
        self._costs = {
            generator: {
                kind: cost / (facts["sources"] if kind in _FOR_MODULE else 1)
                for kind, cost in {**facts["seconds"], "bytes": facts["bytes"]}.items()
                if cost  # Otherwise it came from a cache.
            }
            for generator, facts in loaded.items()
        }
        known = self._costs.values()
        self._mean = {
            kind: fmean(each[kind] for each in known if kind in each)
            for kind in set().union(*known)
        }

    def _cost(self, module: Module, kind: str) -> float:
        own = self._costs.get(self._survey.generator[module.name], {})
        cost: float = own.get(kind, self._mean.get(kind, 0))
        return cost * (len(module.libraries) if kind in _FOR_MODULE else 1)

    def size(self, modules: Iterable[Module]) -> float:
        return sum(self._cost(module, "bytes") for module in modules)

    def actions(self) -> list[Action]:
        actions: list[Action] = []
        finished: dict[tuple[str, str], int] = {}

        def add(module: Module, kind: str, needs: Iterable[int], times: float = 1) -> int:
            seconds = self._cost(module, kind) * times
            actions.append(Action(f"{kind} {module.name}", seconds, frozenset(needs)))
            return len(actions) - 1

        def compile(module: Module, name: str) -> None:
            images = set(self._survey.libraries[name].images.values())
            passes = (1 + len(images)) / 2  # A sample's action has two.
            texts = [add(module, "CudaPreprocess", [], passes) for _ in _CPUS]
            devices = [add(module, "CudaDevice", texts[:1]) for _ in images]
            made = [add(module, "CudaImage", [each]) for each in devices]
            for cpu, text in zip(_CPUS, texts, strict=True):
                host = add(module, "CudaHost", [text, *devices[-1:]])
                finished[name, cpu] = add(module, "CudaFinish", [host, *made])

        for module in self._survey.graph.modules:
            for name in module.libraries:
                if (name, _CPUS[0]) not in finished:
                    compile(module, name)
        for provider, modules in self._survey.graph.providers.items():
            for cpu in _CPUS:
                links = [
                    add(m, "CppLink", [finished[n, cpu] for n in m.libraries]) for m in modules
                ]
                audits = {
                    add(m, "CudaAudit", [link]) for m, link in zip(modules, links, strict=True)
                }
                seconds = sum(self._cost(module, "CudaWheel") for module in modules)
                actions.append(Action(f"CudaWheel {provider} {cpu}", seconds, frozenset(audits)))
        return actions
