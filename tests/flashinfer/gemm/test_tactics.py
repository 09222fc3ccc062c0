"""A GPU is offered only kernels that run on it, by every route to a launch."""

import functools
import threading

import pytest
import torch
import tvm_ffi

from flashinfer_gemm import autotune, grouped_mm_fp8
from flashinfer_gemm.gemm import force_tactic, modules, record_tactics, tuning
from flashinfer_gemm.jit import MissingJITCacheError
from tests.flashinfer.gemm import described
from tests.flashinfer.gemm.described import WHEEL, multiply


@pytest.fixture
def host(monkeypatch, tmp_path):
    return functools.partial(described.set_up, monkeypatch, tmp_path)


def offered(device=0, m=64):
    with record_tactics() as records:
        multiply(device, m)
    return records[0].offered


@pytest.mark.parametrize(
    ("gpu", "families"),
    [
        ("8.0", []),
        ("8.9", []),
        ("10.0", ["sm100"]),
        ("10.3", ["sm103", "sm100"]),
        ("10.7", ["sm100"]),
        ("11.0", ["sm100"]),
        ("12.0", ["sm120"]),
        ("12.1", ["sm120"]),
    ],
)
def test_each_gpu_gets_its_families_in_order_of_preference(host, gpu, families):
    launches = host(gpu)
    expected = [f"gemm_{name}_default" for name in [*families, "portable"]]
    assert list(offered()) == expected
    assert launches == expected[:1]


def test_no_route_offers_a_10_7_kernel_to_a_10_0_gpu(host, monkeypatch):
    # The current device is the 10.7 one, and the tensors are on the other.
    launches = host("10.7", "10.0", wheel=WHEEL | {"gemm_sm100": "sm_107a"})
    timed = []
    monkeypatch.setattr(
        tuning, "time_tactics", lambda tactics, *_: timed.extend(tactics) or [1] * len(tactics)
    )
    assert "gemm_sm100_small" in offered(0, m=8)
    launches.clear()

    assert offered(1, m=8) == {"gemm_portable_default": 0, "gemm_portable_small": 4096}
    multiply(1)
    with autotune():
        multiply(1)
    with force_tactic("gemm_sm100_default"), pytest.raises(ValueError, match=r"cuda:1 .*10\.0"):
        multiply(1)
    assert {tactic.module for tactic in timed} == {"gemm_portable"}
    assert launches == ["gemm_portable_default"] * 3


def test_two_gpus_in_one_process_each_keep_their_own(host):
    launches = host("10.0", "12.0")
    for device in (0, 1, 0, 1):
        multiply(device)
    assert launches == ["gemm_sm100_default", "gemm_sm120_default"] * 2


def test_a_forced_tactic_must_support_the_call(host):
    launches = host("8.0")
    with force_tactic("gemm_portable_small"):
        multiply(m=16)
        with pytest.raises(ValueError, match=r"these can: gemm_portable_default$"):
            multiply(m=17)
    multiply(m=16)
    assert launches == ["gemm_portable_small", "gemm_portable_default"]


def test_forcing_holds_for_one_thread(host):
    launches = host("8.0")
    with force_tactic("gemm_portable_small"):
        thread = threading.Thread(target=multiply, args=(0, 16))
        thread.start()
        thread.join()
    assert launches == ["gemm_portable_default"]


def test_a_wheel_without_the_native_module_still_serves(host):
    launches = host("12.0", wheel={"gemm_portable": "sm_80 compute_80"})
    multiply()
    assert launches == ["gemm_portable_default"]


def test_untried_kernels_can_be_switched_off(host, monkeypatch):
    host("10.3")
    monkeypatch.setattr(modules, "RUN_ON_HARDWARE", {"gemm_sm100", "gemm_portable"})
    monkeypatch.setenv("FLASHINFER_DISABLE_UNTRIED_KERNELS", "1")
    assert list(offered()) == ["gemm_sm100_default", "gemm_portable_default"]


def test_a_gpu_without_the_portable_module_is_named(host):
    host("7.5")
    with pytest.raises(MissingJITCacheError, match=r"gemm_portable.*7\.5"):
        multiply()


def test_an_empty_result_launches_nothing(host):
    launches = host("8.0")
    multiply(m=0)
    assert launches == []


def test_every_call_tells_autograd_that_it_wrote(host):
    host("8.0")
    assert [multiply()._version for _ in range(2)] == [1, 1]


def test_a_workspace_that_does_not_fit_raises_pytorchs_error(host, monkeypatch):
    host("8.0")
    outcomes = iter([True])

    def launcher(*call):
        if next(outcomes, False):
            return True
        raise MemoryError("CUDA out of memory")

    monkeypatch.setattr(described.Module, "bind", lambda *first: launcher)
    multiply()
    for m in (64, 65):  # A repeated call, and one of a new kind.
        with pytest.raises(torch.OutOfMemoryError, match=r"workspace.*CUDA out of memory"):
            multiply(m=m)


@pytest.mark.parametrize(("grouped", "expected"), [(False, "gemm_sm90"), (True, "gemm_portable")])
def test_a_module_is_loaded_only_when_a_call_gets_to_it(host, monkeypatch, grouped, expected):
    host("9.0", wheel=WHEEL | {"gemm_sm90": "sm_90a"})
    loaded, load = [], tvm_ffi.load_module
    monkeypatch.setattr("tvm_ffi.load_module", lambda path: loaded.append(path.stem) or load(path))
    if grouped:
        a, b, offsets = (described.tensor(0, *shape) for shape in ((8, 64), (2, 32, 64), (3,)))
        grouped_mm_fp8(a, b, offsets, out=described.tensor(0, 8, 32, dtype=torch.bfloat16))
    else:
        multiply()
    assert loaded == [expected]
