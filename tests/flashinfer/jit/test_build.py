"""What the JIT compiles, and what its cache key follows."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest

from flashinfer_gemm.arch import Gpu
from flashinfer_gemm.jit import JITError
from flashinfer_gemm.jit.build import Build
from flashinfer_gemm.jit.spec import ModuleSpec, Unit
from flashinfer_gemm.jit.toolchain import OLDEST_CUTLASS, find_toolchain
from tests.installation import install_toolkit, isolate

HOPPER = Gpu(9, 0)


@pytest.fixture
def toolkit(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    return install_toolkit(monkeypatch, tmp_path / "cuda")


@pytest.fixture
def spec(tmp_path):
    root = tmp_path / "sources"
    root.mkdir()
    for name in ("kernel.cu", "kernel.h", "binding.cc"):
        (root / name).write_text(f"// {name}")
    units = [
        Unit("//:binding", ["binding.cc"], False, None, [], [], []),
        Unit("//:kernel", ["kernel.cu"], True, "8.0", [], ["--own-option"], ["OWN=1"]),
    ]
    return ModuleSpec("demo", root, units, ["kernel.h"], ["tvm_ffi"], ["-O3"], ["-O2"])


def build(spec, gpu=HOPPER):
    return Build(spec, gpu, find_toolchain())


def specialised(spec, *archs):
    kernel = dataclasses.replace(spec.units[1], min_arch=None, archs=list(archs))
    return dataclasses.replace(spec, units=[spec.units[0], kernel])


@pytest.mark.parametrize(
    ("gpu", "arch_list", "image"),
    [
        (Gpu(8, 6), "", "sm_86"),
        (Gpu(9, 0), "", "sm_90a"),
        (Gpu(12, 1), "", "sm_121a"),
        (Gpu(10, 7), "", "sm_103f"),
        (Gpu(14, 0), "", "compute_121"),
        (Gpu(9, 0), "8.0", "compute_80"),
        (Gpu(9, 0), " '8.0;9.0' ", "sm_90a"),
        (Gpu(12, 1), "12.0", "sm_120f"),
    ],
)
def test_the_image_for_a_gpu(toolkit, spec, monkeypatch, gpu, arch_list, image):
    monkeypatch.setenv("FLASHINFER_CUDA_ARCH_LIST", arch_list)
    assert str(build(spec, gpu).images["//:kernel"]) == image


def test_a_specialised_kernel_is_built_only_for_gpus_that_it_serves(toolkit, spec):
    family = specialised(spec, "10.0f", "11.0f")
    assert str(build(family, Gpu(10, 3)).images["//:kernel"]) == "sm_100f"
    with pytest.raises(JITError, match=r"//:kernel has no image for 12\.0"):
        build(family, Gpu(12, 0))


@pytest.mark.parametrize("arch_list", ["10.0", "9.0z"])
def test_a_list_that_cannot_serve_is_blamed(toolkit, spec, monkeypatch, arch_list):
    monkeypatch.setenv("FLASHINFER_CUDA_ARCH_LIST", arch_list)
    with pytest.raises(JITError, match=f"FLASHINFER_CUDA_ARCH_LIST.*{arch_list}"):
        build(spec)


def test_compiles_once_with_the_graphs_flags_and_says_so(toolkit, spec, caplog):
    assert build(spec).run() == build(spec).run()
    commands = (toolkit / "log").read_text().splitlines()
    assert len(commands) == 3
    flags = next(command for command in commands if "kernel.cu" in command).split()
    assert {"-O3", "--own-option", "-DOWN=1", "-DCUTLASS_ENABLE_GDC_FOR_SM90=1"} <= set(flags)
    assert [flag for flag in flags if "gencode" in flag] == [
        "-gencode=arch=compute_90a,code=sm_90a"
    ]
    assert caplog.text.count("compiling demo for sm_90a with CUDA 13.0") == 1
    assert "kernel.cu" not in caplog.text


def test_verbose_shows_the_commands(toolkit, spec, caplog, monkeypatch):
    monkeypatch.setenv("FLASHINFER_JIT_VERBOSE", "1")
    build(spec).run()
    assert "kernel.cu" in caplog.text


def test_a_failure_shows_the_compilers_words_and_leaves_nothing(toolkit, spec):
    (toolkit / "fail").touch()
    with pytest.raises(JITError, match="expected a declaration"):
        build(spec).run()
    assert [path.name for path in build(spec).library.parent.iterdir()] == ["lock"]


def test_an_unusable_cache_folder_names_the_variable_that_moves_it(toolkit, spec, tmp_path):
    (tmp_path / "workspace").touch()
    with pytest.raises(JITError, match="FLASHINFER_WORKSPACE_BASE"):
        build(spec).run()


def test_paths_and_times_are_not_in_the_key(toolkit, spec, tmp_path, monkeypatch):
    before = build(spec).library
    moved = dataclasses.replace(spec, root=shutil.copytree(spec.root, tmp_path / "elsewhere"))
    os.utime(moved.root / "kernel.h", (0, 0))
    install_toolkit(monkeypatch, tmp_path / "other")
    assert build(moved).library == before


def test_content_flags_image_and_toolkit_are_in_the_key(toolkit, spec, tmp_path, monkeypatch):
    libraries = [build(spec).library, build(spec, Gpu(8, 0)).library]
    libraries.append(build(dataclasses.replace(spec, nvcc_flags=["-O1"])).library)
    for name in spec.files:
        (spec.root / name).write_text("changed")
        libraries.append(build(spec).library)
    install_toolkit(monkeypatch, tmp_path / "patched", "13.0.89")
    libraries.append(build(spec).library)
    assert len(set(libraries)) == 7


def test_missing_cutlass_names_the_remedy(toolkit, spec, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLASS_PATH", str(tmp_path))
    with pytest.raises(JITError, match=r"CUTLASS_PATH is .* holds no include/cutlass"):
        build(dataclasses.replace(spec, external=["cutlass"]))


@pytest.mark.parametrize("version", ["12.4.131", "12.6.85"])
def test_a_toolkit_that_is_too_old_is_named(toolkit, tmp_path, monkeypatch, version):
    install_toolkit(monkeypatch, tmp_path / "old", version)
    with pytest.raises(JITError, match=rf"old/bin/nvcc.* CUDA .*{version[:4]}"):
        find_toolchain()


def test_flashinfers_variable_names_the_compiler(toolkit, tmp_path, monkeypatch):
    install_toolkit(monkeypatch, tmp_path / "other")
    monkeypatch.setenv("FLASHINFER_NVCC", str(toolkit / "bin/nvcc"))
    assert find_toolchain().nvcc == toolkit / "bin/nvcc"
    monkeypatch.setenv("FLASHINFER_NVCC", str(toolkit))
    with pytest.raises(JITError, match=r"FLASHINFER_NVCC is .* not a program"):
        find_toolchain()


def test_the_jit_accepts_no_older_cutlass_than_the_wheels_hold():
    lock = json.loads((Path(__file__).parents[3] / "bazel/pins/locks/cutlass.json").read_text())
    assert lock["conda"][0].split()[1] == ".".join(map(str, OLDEST_CUTLASS))
