"""The JIT with the pinned compilers: a module builds, loads and answers."""

import dataclasses
import shutil

import pytest
import torch
import tvm_ffi

from flashinfer_gemm.arch import Gpu
from flashinfer_gemm.jit import spec
from flashinfer_gemm.jit.build import Build
from flashinfer_gemm.jit.toolchain import find_toolchain
from flashinfer_gemm.quantization import options
from tests import tools


def test_builds_from_and_into_folders_with_awkward_names(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tools.path("NVCC").resolve().parents[1]))
    monkeypatch.setenv("CXX", str(tools.path("CXX").resolve()))
    folder = tmp_path / "my $HOME, it's `here`"
    monkeypatch.setenv("FLASHINFER_WORKSPACE_BASE", str(folder))
    monkeypatch.delenv("FLASHINFER_CUDA_ARCH_LIST", raising=False)
    module = spec.modules()["mxfp8_quantization"]
    for name in module.files:  # Only the files that the cache key covers.
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(module.root / name, folder / name)

    library = Build(dataclasses.replace(module, root=folder), Gpu(9, 0), find_toolchain()).run()

    loaded = tvm_ffi.load_module(library)
    for flag in options._FLAG_WORDS.keys() - {options.POWER_OF_TWO}:  # That one is for FP8 alone.
        loaded.bind(*options.bind_arguments(flag))
    launcher = loaded.bind(*options.bind_arguments(options.MXFP8))
    x = torch.zeros(1, 32)
    with pytest.raises(ValueError, match="input must be a CUDA tensor"):
        launcher(x, None, x, x)
