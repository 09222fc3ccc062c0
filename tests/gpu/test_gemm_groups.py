"""Grouped GEMMs read their offsets on the GPU, and stay within their tensors whatever those say."""

import functools

import numpy as np
import pytest
import torch

from flashinfer_gemm import autotune
from flashinfer_gemm.gemm import force_tactic, tuning
from flashinfer_gemm.gemm.formats import FORMATS
from tests.gpu.gemm_cases import gpu, make, random_offsets

ROUTINGS = {
    "all on the last": [0, 0, 0, 300],
    "all on the first": [0, 300, 300, 300],
    "a row for each of 512": list(range(513)),
    "ends of tiles": [0, 1, 9, 25, 57, 121, 249, 250, 507],
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("routing", ROUTINGS)
def test_extreme_routings(format, routing):
    offsets = ROUTINGS[routing]
    n, k = (16, 64) if len(offsets) > 100 else (136, 416)
    case = make(f"matmul_{format}+groups", offsets[-1], n, k, offsets=offsets)
    for tactic, out in case.results_of_every_tactic():
        case.check(out, tactic)


@pytest.mark.parametrize("format", FORMATS)
def test_one_graph_serves_every_routing(format):
    rng = np.random.default_rng(3)
    # The seed gives each of them the same operands.
    first, *others = (
        make(f"matmul_{format}+groups", 200, offsets=random_offsets(rng, 200, 6)) for _ in range(4)
    )
    first()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = first()
    for case in others:
        first.arguments["offsets"].copy_(case.arguments["offsets"])
        graph.replay()
        case.check(out)


@pytest.mark.parametrize("format", FORMATS)
def test_rows_in_no_group_are_not_written(format):
    case = make(f"matmul_{format}+groups", 200, offsets=[0, 70, 200])
    case.expected[:13] = case.expected[150:] = 0
    offsets = gpu(np.array([13, 70, 150], np.int32))
    for tactic, out in case.results_of_every_tactic(offsets=offsets):
        assert out[:13].isnan().all(), tactic
        assert out[150:].isnan().all(), tactic
        out[:13] = out[150:] = 0
        case.check(out, tactic)


@pytest.mark.parametrize("way", ["compiled", "tuned", "unaligned"])
def test_rows_in_no_group_keep_their_values_on_every_route(way, monkeypatch):
    monkeypatch.setattr(tuning, "results", {})
    case = make("grouped_fp8", 200)
    case.arguments["m_indptr"].clamp_(50, 150)
    out = (
        case.poisoned().new_full((200, 257), 7)[:, 1:]
        if way == "unaligned"
        else case.poisoned().fill_(7)
    )
    call = functools.partial(case.function, **case.arguments, batch_invariant=way == "unaligned")
    with autotune(way == "tuned", tuning_buckets=(64, 200)):
        (torch.compile(call, fullgraph=True) if way == "compiled" else call)(out=out)
    assert (out[:50] == 7).all()
    assert (out[150:] == 7).all()
    case.expected[:50] = case.expected[150:] = 7
    case.check(out)


WILD_OFFSETS = [
    [-7, 50, 20, 2**31 - 1, 90, 1000],
    [-(2**31), 2**31 - 1, -(2**31), 2**31 - 1, 0, 100],
    [100, 0, 100, 0, 100, 0],
]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("suffix", ["+groups", "+gather"])
def test_wild_indices_write_nothing_outside_the_result(format, suffix):
    case = make(f"matmul_{format}{suffix}", 100)
    frame = case.poisoned().new_full((900, 256), 7)
    changes = {"out": frame[400:500]}
    if suffix == "+gather":
        changes["a_rows"] = gpu(np.resize(np.array(WILD_OFFSETS, np.int32), 100))
    for tactic in case.tactics(**changes):
        for offsets in WILD_OFFSETS:
            with force_tactic(tactic):
                case(offsets=gpu(np.array(offsets, np.int32)), **changes)
        assert (frame[:400] == 7).all(), tactic
        assert (frame[500:] == 7).all(), tactic
