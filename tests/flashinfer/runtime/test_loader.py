"""Which library serves a GPU, among wheels that fit it well, badly or not at all."""

import sys
import warnings
from types import SimpleNamespace

import pytest

from flashinfer_gemm.arch import TOOLKITS, Gpu
from flashinfer_gemm.jit import MissingJITCacheError
from flashinfer_gemm.runtime import Loader, ModuleFunction, default_loader, dispatch, driver
from flashinfer_gemm.runtime.providers import find_installed
from tests.installation import (
    install_cutlass,
    install_providers,
    install_toolkit,
    isolate,
    provider,
)

MODULE = "fp4_quantization"
HOPPER = Gpu(9, 0)


@pytest.fixture
def loader(monkeypatch, tmp_path):
    """Makes a loader over the given providers, with the JIT off."""
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("FLASHINFER_DISABLE_JIT", "1")

    def make(*providers):
        install_providers(monkeypatch, *providers)
        return Loader(find_installed())

    return make


def chosen(loader, gpu):
    choice = loader.choose(MODULE, gpu)
    return (
        " ".join([choice.source.split()[0], *map(str, choice.images.values())]) if choice else None
    )


@pytest.mark.parametrize("order", [1, -1])
def test_each_gpu_gets_its_best_image_in_any_order_of_installation(loader, tmp_path, order):
    wheels = {
        "ampere": "sm_80 compute_80",
        "hopper": "sm_90a compute_90",
        "datacenter": "sm_100a",
        "family": "sm_120f",
        "spark": "sm_121a",
    }
    found = loader(*[provider(tmp_path, *wheel) for wheel in wheels.items()][::order])
    expected = {
        Gpu(7, 5): None,
        Gpu(8, 6): "ampere sm_80",
        Gpu(8, 7): "ampere compute_80",
        Gpu(9, 0): "hopper sm_90a",
        Gpu(10, 0): "datacenter sm_100a",
        Gpu(10, 3): "hopper compute_90",
        Gpu(12, 0): "family sm_120f",
        Gpu(12, 1): "spark sm_121a",
        Gpu(14, 0): "hopper compute_90",
    }
    assert {gpu: chosen(found, gpu) for gpu in expected} == expected


def test_a_family_image_serves_a_later_member(loader, tmp_path):
    assert chosen(loader(provider(tmp_path, "a", "sm_120f")), Gpu(12, 1)) == "a sm_120f"


def test_every_kernel_of_a_module_must_serve_the_gpu(loader, tmp_path):
    partial = provider(tmp_path, "partial", "sm_90a", "sm_100a")
    portable = provider(tmp_path, "portable", "compute_80", "compute_80")
    assert chosen(loader(partial, portable), HOPPER) == "portable compute_80 compute_80"


def test_forced_ptx_rules_out_cubins(loader, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")
    found = loader(provider(tmp_path, "a", "sm_90a"), provider(tmp_path, "b", "sm_90 compute_89"))
    assert chosen(found, HOPPER) == "b compute_89"


def test_the_error_names_the_gpu_what_is_installed_and_what_to_install(loader, tmp_path):
    with pytest.raises(MissingJITCacheError) as error:
        loader(provider(tmp_path, "blackwell", "sm_100a")).load(MODULE, HOPPER)
    for part in (
        "capability 9.0",
        "blackwell",
        "sm_100a",
        "DISABLE_JIT",
        "Install a flashinfer-gemm-jit-cache",
    ):
        assert part in str(error.value)


def test_no_wheel_is_recommended_for_a_gpu_that_no_kernel_is_written_for(loader):
    with pytest.raises(MissingJITCacheError, match=r"written for 7\.5 and up$"):
        loader().load(MODULE, Gpu(7, 0))


def test_a_module_outside_the_build_graph_is_refused_even_if_a_wheel_holds_it(loader, tmp_path):
    with pytest.raises(ValueError, match="not 'stray'"):
        loader(provider(tmp_path, "a", "sm_90a", module="stray")).choose("stray", HOPPER)


def test_the_jit_comes_after_ptx_and_only_then(loader, tmp_path, monkeypatch):
    monkeypatch.setenv("FLASHINFER_DISABLE_JIT", "0")
    install_toolkit(monkeypatch, tmp_path / "cuda")
    found = loader(provider(tmp_path, "a", "sm_89 compute_89"))
    assert chosen(found, HOPPER) == "a compute_89"
    assert chosen(found, Gpu(8, 0)) == "JIT sm_80"
    assert found.load(MODULE, Gpu(8, 0)) is not found.load(MODULE, HOPPER)


def test_without_a_compiler_the_error_says_so(loader, tmp_path, monkeypatch):
    monkeypatch.delenv("FLASHINFER_DISABLE_JIT")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(MissingJITCacheError, match=r"CUDA_HOME is .* holds no bin/nvcc"):
        loader().load(MODULE, HOPPER)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": "0.0.1+cu130"}, "0.0.1.* flashinfer-gemm is version"),
        ({"toolkit": "12.9"}, "built for CUDA 12.9 and PyTorch for CUDA 13.0"),
        ({"libraries": {MODULE: {"size": 1}}}, "manifest is broken.*sha256"),
        ({"libraries": None}, "manifest is broken"),
        ({"libraries": {MODULE: {"size": 1, "sha256": "", "kernels": {"k": ["x"]}}}}, "'x'"),
    ],
)
def test_a_wheel_that_does_not_fit_is_skipped(loader, tmp_path, fields, cause):
    wheels = provider(tmp_path, "bad", "sm_90a", **fields), provider(tmp_path, "ok", "compute_80")
    with pytest.warns(RuntimeWarning, match=cause):
        found = loader(*wheels)
    assert chosen(found, HOPPER) == "ok compute_80"


def test_the_version_check_can_be_turned_off(loader, tmp_path, monkeypatch):
    monkeypatch.setenv("FLASHINFER_DISABLE_VERSION_CHECK", "True ")
    assert chosen(loader(provider(tmp_path, "a", "sm_90a", version="9")), HOPPER) == "a sm_90a"


def test_a_shim_that_raises_is_skipped(loader, monkeypatch):
    shim = SimpleNamespace(get_jit_cache_providers=lambda: 1 / 0)
    monkeypatch.setitem(sys.modules, "flashinfer_gemm_jit_cache", shim)
    with pytest.warns(
        RuntimeWarning, match="flashinfer_gemm_jit_cache is skipped: ZeroDivisionError"
    ):
        assert not find_installed().providers


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "has 5000 bytes"),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "checksum"),
        (lambda path: path.unlink(), "cannot be read"),
    ],
)
def test_a_damaged_library_gives_way_to_the_next(loader, tmp_path, damage, cause):
    best = provider(tmp_path, "best", "sm_90a")
    damage(best.library)
    found = loader(best, provider(tmp_path, "next", "compute_80"))
    with pytest.warns(RuntimeWarning, match=cause):
        found.load(MODULE, HOPPER)
    assert chosen(found, HOPPER) == "next compute_80"


def test_a_library_that_does_not_load_gives_way_to_the_next(loader, tmp_path):
    best = provider(tmp_path, "best", "sm_90a", content=b"not for this machine")
    found = loader(best, provider(tmp_path, "next", "compute_80"))
    with pytest.warns(RuntimeWarning, match="does not load"):
        found.load(MODULE, HOPPER)
    assert chosen(found, HOPPER) == "next compute_80"


def test_two_different_gpus_each_get_their_own_function(loader, tmp_path, monkeypatch):
    found = loader(provider(tmp_path, "ada", "sm_89"), provider(tmp_path, "hopper", "sm_90a"))
    monkeypatch.setattr(dispatch, "default_loader", lambda: found)
    monkeypatch.setattr(dispatch, "gpu_of", [HOPPER, Gpu(8, 9)].__getitem__)
    monkeypatch.setattr(
        "tvm_ffi.load_module",
        lambda path: SimpleNamespace(get_function=lambda name: (path.parts[-3], name)),
    )
    function = ModuleFunction(MODULE, "run")
    assert [function[1], function[0]] == [("ada", "run"), ("hopper", "run")]
    with pytest.raises(ValueError, match="CUDA tensors"):
        function[-1]


def install_under_flashinfers_name(monkeypatch, tmp_path, version):
    info = tmp_path / f"site/flashinfer_jit_cache-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: flashinfer-jit-cache\nVersion: {version}\n")
    monkeypatch.syspath_prepend(info.parent)
    wheels = [provider(tmp_path, "theirs", "sm_90a", version=version)]
    shim = SimpleNamespace(get_jit_cache_providers=lambda: wheels)
    monkeypatch.setitem(sys.modules, "flashinfer_jit_cache", shim)


def test_flashinfers_own_wheels_are_not_seen(loader, tmp_path, monkeypatch):
    monkeypatch.setenv("FLASHINFER_DISABLE_VERSION_CHECK", "1")
    install_under_flashinfers_name(monkeypatch, tmp_path, "0.7.8+cu130")
    installed = find_installed()
    assert (installed.providers, installed.skipped) == ([], [])


def test_a_wheel_under_our_former_name_is_explained(loader, tmp_path, monkeypatch):
    install_under_flashinfers_name(monkeypatch, tmp_path, "0.1.0+cu130")
    advice = "Uninstall it .* install flashinfer-gemm-jit-cache"
    with pytest.warns(RuntimeWarning, match=advice):
        found = loader()
    with pytest.raises(MissingJITCacheError, match=advice):
        found.load(MODULE, HOPPER)


@pytest.mark.parametrize(
    ("toolkit", "oldest", "older", "branch"),
    [("12.9", (12, 4), (12, 2), "R550"), ("13.0", (13, 0), (12, 9), "R580")],
)
def test_a_driver_that_is_too_old_is_named(
    loader, tmp_path, monkeypatch, toolkit, oldest, older, branch
):
    monkeypatch.setattr("torch.version.cuda", toolkit)
    monkeypatch.delenv("FLASHINFER_DISABLE_JIT")
    install_toolkit(monkeypatch, tmp_path / "cuda", f"{toolkit}.1")
    wheel = provider(tmp_path, "a", "sm_90a", toolkit=toolkit)
    monkeypatch.setattr(driver, "cuda_version", lambda: oldest)
    assert chosen(loader(wheel), HOPPER) == "a sm_90a"

    monkeypatch.setattr(driver, "cuda_version", lambda: older)
    with pytest.warns(RuntimeWarning, match=f"need NVIDIA driver {branch}"):
        found = loader(wheel)
    with pytest.raises(MissingJITCacheError, match=f"JIT cannot .* need NVIDIA driver {branch}"):
        found.load(MODULE, HOPPER)


def test_the_jit_leaves_out_by_name_what_an_old_cutlass_would_weaken(loader, tmp_path, monkeypatch):
    monkeypatch.delenv("FLASHINFER_DISABLE_JIT")
    install_toolkit(monkeypatch, tmp_path / "cuda")
    install_cutlass(monkeypatch, tmp_path / "old", "4.2.0")
    with pytest.warns(RuntimeWarning, match=r"gemm_sm120 is left out: CUTLASS 4\.2\.0 .* too old"):
        assert not loader().choose("gemm_sm120", Gpu(12, 0))
    assert loader().choose("gemm_portable", Gpu(12, 0))
    install_cutlass(monkeypatch, tmp_path / "new", "4.10.0")
    assert loader().choose("gemm_sm120", Gpu(12, 0))


def test_a_variable_that_only_flashinfer_reads_is_reported(loader, monkeypatch):
    monkeypatch.setenv("FLASHINFER_LOGLEVEL", "0")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        default_loader.__wrapped__()
    monkeypatch.setenv("FLASHINFER_EXTRA_CUDAFLAGS", "-use_fast_math")
    with pytest.warns(RuntimeWarning, match="ignores FLASHINFER_EXTRA_CUDAFLAGS,"):
        default_loader.__wrapped__()


def test_every_toolkit_has_an_oldest_driver(monkeypatch):
    monkeypatch.setattr(driver, "cuda_version", lambda: (11, 8))
    assert all(driver.too_old_for(toolkit.major) for toolkit in TOOLKITS)
