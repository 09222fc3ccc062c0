"""A kernel that has never run on its hardware serves a device only if its results are right."""

import functools

import pytest
import torch

from flashinfer_gemm.gemm import dispatch, force_tactic, modules, samples, self_test, tactics
from flashinfer_gemm.gemm.general import matmul
from flashinfer_gemm.jit import JITError
from flashinfer_gemm.runtime import Loader
from tests.flashinfer.gemm import described
from tests.flashinfer.gemm.described import multiply

# The real sizes, cut down to what a CPU multiplies quickly.
SIZES = [size._replace(m=min(size.m, 520), n=32, k=128) for size in samples.SIZES]


def spill(sample):
    sample.frame[..., -1, 0] = 0


FAULTS = {
    "a scale of 1.005": lambda sample: sample.call.out.mul_(1.005),
    "one wrong element": lambda sample: sample.call.out[..., 1, 1].add_(sample.call.out.std() / 30),
    "one NaN": lambda sample: sample.call.out[..., -1, -1].fill_(torch.nan),
    "a write past the end": spill,
    "fp16 by way of bf16": lambda sample: sample.call.out.copy_(sample.call.out.bfloat16()),
    "later tiles": lambda sample: sample.call.out[..., 512:, :].zero_(),
    "strides": lambda sample: sample.call.a.is_contiguous() or sample.call.out.zero_(),
}


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A 12.0 GPU, whose native kernels give each sample its right result and then the fault."""

    def set_up(fault):
        launches = described.set_up(monkeypatch, tmp_path, "12.0")
        current = []
        make = functools.partial(samples.make, torch.device("cpu"))

        def watched(device, formats):
            for sample in make(formats[:2]):  # Later formats are packed, which takes a GPU.
                current[:] = [sample]
                yield sample

        def run(tactic, call):
            (sample,) = current
            for actual, expected in sample.pieces():
                actual.copy_(expected)
            if tactic.module != modules.PORTABLE:
                fault(sample)

        monkeypatch.setattr(modules, "RUN_ON_HARDWARE", {modules.PORTABLE})
        monkeypatch.setattr(samples, "SIZES", SIZES)
        monkeypatch.setattr(samples, "make", watched)
        monkeypatch.setattr(tactics.Tactic, "run", run)
        return launches

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Threads only wait for each other on tensors this small.
    yield set_up
    torch.set_num_threads(threads)


def test_a_right_kernel_is_used_and_the_random_state_kept(host):
    checked = []
    launches, state = host(checked.append), torch.get_rng_state()
    multiply()
    count = len(checked)
    multiply(m=65)
    assert launches == ["gemm_sm120_default"] * 2
    assert len(checked) == count > 0
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_is_set_aside(host, fault):
    launches = host(FAULTS[fault])
    with pytest.warns(RuntimeWarning, match="gemm_sm120_default is set aside on cuda:0"):
        multiply()
    with force_tactic("gemm_sm120_default"), pytest.raises(ValueError, match="cannot run"):
        multiply()
    assert launches == ["gemm_portable_default"]


def test_each_format_has_a_check_and_a_verdict_of_its_own(host):
    checked = []

    def fault(sample):
        checked.append(sample.call)
        if sample.call.format == "groupwise" and sample.call.a_rows is not None:
            sample.call.out.zero_()

    launches = host(fault)
    multiply()
    assert {call.format for call in checked} == {"fp8"}
    assert any(call.has("grouped") for call in checked)
    a, out = described.tensor(0, 64, 128), described.tensor(0, 64, 64, dtype=torch.bfloat16)
    with pytest.warns(RuntimeWarning, match="set aside .* for groupwise"):
        matmul("groupwise", a, a, out=out)
    multiply(m=65)
    assert launches == ["gemm_sm120_default", "gemm_portable_default", "gemm_sm120_default"]


def raising(error):
    def fault(sample):
        raise error

    return fault


def test_a_kernel_that_does_not_launch_is_set_aside(host):
    launches = host(raising(RuntimeError("invalid argument")))
    with pytest.warns(RuntimeWarning, match="set aside.*invalid argument"):
        multiply()
    assert launches == ["gemm_portable_default"]


def test_a_lack_of_memory_is_no_verdict(host):
    faults = [raising(torch.OutOfMemoryError())]
    launches = host(lambda sample: faults and faults.pop()(sample))
    with pytest.raises(torch.OutOfMemoryError):
        multiply()
    multiply()
    assert launches == ["gemm_sm120_default"]


def test_a_graph_gets_no_kernel_that_is_yet_to_be_checked(host, monkeypatch):
    launches = host(lambda sample: None)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.warns(RuntimeWarning, match="left out"):
        multiply()
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    multiply()
    assert launches == ["gemm_portable_default", "gemm_sm120_default"]


def test_the_self_test_applies_the_same_check(host, monkeypatch):
    host(FAULTS["fp16 by way of bf16"])
    catalog = dispatch.catalog_of(torch.device("cuda", 0))
    monkeypatch.setattr(self_test, "catalog_of", lambda device: catalog)
    checks = dict(self_test.checks(torch.device("cpu")))
    checks["gemm_portable_default"]()
    with pytest.raises(AssertionError, match=r"float16.*off by"):
        checks["gemm_sm120_default"]()


def test_the_self_test_fails_a_module_that_calls_do_without(host, monkeypatch):
    launches = host(lambda sample: None)
    catalog, load = dispatch.catalog_of(torch.device("cuda", 0)), Loader.load

    def failing(loader, name, gpu):
        if name != modules.PORTABLE:
            raise JITError("expected a declaration")
        return load(loader, name, gpu)

    monkeypatch.setattr(Loader, "load", failing)
    with pytest.warns(RuntimeWarning, match="gemm_sm120 are not used.*expected a declaration"):
        multiply()
    assert launches == ["gemm_portable_default"]
    monkeypatch.setattr(self_test, "catalog_of", lambda device: catalog)
    with pytest.raises(AssertionError, match="does not load: expected a declaration"):
        dict(self_test.checks(torch.device("cpu")))["gemm_sm120"]()


def test_one_sample_has_more_tiles_than_a_gpu_runs_at_once():
    most = max(-(-size.m // 256) * -(-size.n // 256) for size in samples.SIZES)
    assert most > 160 // 2  # The largest tile takes a pair of the 160 SMs of a 10.3 GPU.
