"""Forced tactics, the check before first use, tuning and the self-test, on real kernels."""

import copy
import dataclasses
import json
import warnings

import pytest
import torch

from flashinfer_gemm import autotune
from flashinfer_gemm.gemm import (
    dispatch,
    force_tactic,
    modules,
    record_tactics,
    self_test,
    tactics,
    tuning,
)
from tests.gpu.gemm_cases import PATH_VARIANTS, make


@pytest.fixture(autouse=True)
def fresh_process_state(monkeypatch):
    monkeypatch.setattr(tuning, "results", {})
    monkeypatch.setattr(tuning, "_accounted", {})
    yield
    tactics.catalog_of.cache_clear()
    dispatch.forget_launchers()


def chosen(case):
    with record_tactics() as records:
        case.check(case())
    return records[0].chosen


def add_untried_module(fault):
    """Puts copies of the portable tactics first in line, with `fault` done to their results."""
    tactics.catalog_of.cache_clear()
    dispatch.forget_launchers()
    catalog = tactics.catalog_of(torch.device("cuda", torch.cuda.current_device()))
    module = copy.copy(catalog._module(modules.PORTABLE))

    def untried(tactic):
        def bind(*first):
            launcher = tactic.bind(*first)
            return lambda *call: launcher(*call) and (fault(call[0]), True)[1]

        return dataclasses.replace(tactic, name=f"untried_{tactic.name}", module="x", bind=bind)

    module.tactics = [untried(each) for each in module.tactics]
    catalog._modules = {"x": module, **catalog._modules}


FAULTS = {
    "scale": lambda out: out.mul_(1.03),
    "last_row": lambda out: out[..., -1, :].zero_(),
    "one_nan": lambda out: out[..., 0, 0].fill_(torch.nan),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_untried_tactic_is_set_aside(fault):
    add_untried_module(FAULTS[fault])
    case = make("nvfp4")
    with pytest.warns(RuntimeWarning, match="untried_.* is set aside on cuda.* off by"):
        name = chosen(case)
    assert not name.startswith("untried")
    with force_tactic(f"untried_{name}"), pytest.raises(ValueError, match="cannot run"):
        case()


def test_a_right_untried_tactic_is_used_and_the_random_state_kept():
    add_untried_module(lambda out: None)
    case, state = make("nvfp4"), (torch.get_rng_state(), torch.cuda.get_rng_state())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert chosen(case).startswith("untried")
    assert torch.equal(state[0], torch.get_rng_state())
    assert torch.equal(state[1], torch.cuda.get_rng_state())


def test_a_graph_never_holds_a_tactic_that_was_not_checked():
    case = make("nvfp4")
    case()
    add_untried_module(FAULTS["scale"])
    graph = torch.cuda.CUDAGraph()
    with pytest.warns(RuntimeWarning, match="left out of this CUDA graph"), torch.cuda.graph(graph):
        out = case()
    graph.replay()
    case.check(out)


def test_the_self_test_passes_every_tactic_and_fails_a_wrong_one():
    add_untried_module(FAULTS["scale"])
    checks = dict(self_test.checks(torch.device("cuda")))
    assert {"portable_16x8", "untried_portable_16x8"} <= set(checks)
    for name, check in checks.items():
        if name.startswith("untried"):
            with pytest.raises(AssertionError, match="off by"):
                check()
        else:
            check()


def test_a_tactic_of_another_gpu_is_refused_before_any_launch():
    case = make("nvfp4")
    out = case.poisoned()
    foreign = "sm120_nvfp4" if torch.cuda.get_device_capability()[0] != 12 else "sm100_nvfp4"
    with force_tactic(foreign), pytest.raises(ValueError, match=f"{foreign}.*these can: .*port"):
        case(out=out)
    assert out.isnan().all()


@pytest.mark.parametrize(
    "variant", [*PATH_VARIANTS, "groupwise_mn", "nvfp4_per_token", "nvfp4_trtllm"]
)
def test_tuning_covers_the_buckets_and_keeps_results_right(variant, tmp_path):
    case, cache = make(variant, 200), tmp_path / "tuning.json"
    with autotune(cache=cache, tuning_buckets=(4, 130, 512)):
        case.check(case())
    (entry,) = json.loads(cache.read_text())["results"]
    (buckets,) = entry["problems"].values()
    assert torch.cuda.get_device_name() in entry["gpu"]
    assert list(buckets) == ["4", "130"]


def test_a_cache_decides_the_tactic_in_a_later_process(tmp_path):
    case, cache = make("nvfp4", 8), tmp_path / "tuning.json"
    default, other = case.tactics()[0], case.tactics()[-1]
    with autotune(cache=cache, tuning_buckets=(8,)):
        case()
    document = json.loads(cache.read_text())
    (buckets,) = document["results"][0]["problems"].values()
    buckets["8"] = other
    cache.write_text(json.dumps(document))

    tuning.results.clear()
    assert chosen(case) == default
    with autotune(False, cache=cache):
        pass
    assert chosen(case) == other
