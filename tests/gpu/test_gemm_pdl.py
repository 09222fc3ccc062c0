"""Programmatic dependent launch changes no bit, and the stress that says so can fail."""

import dataclasses
import shutil
import subprocess
import sys

import pytest
import torch

from flashinfer_gemm.gemm import dispatch, modules, tactics
from flashinfer_gemm.jit import JITError, spec
from flashinfer_gemm.jit.build import Build
from flashinfer_gemm.jit.toolchain import find_toolchain
from flashinfer_gemm.runtime import Choice, Loader, gpu_of
from flashinfer_gemm.runtime.providers import Installed
from tests.gpu.pdl_stress import differing_rounds
from tests.gpu.test_gemm_ptx import FROM_PTX
from tests.installation import child_environment


def test_pdl_changes_no_bit():
    assert differing_rounds() == 0


def test_pdl_changes_no_bit_when_the_driver_compiles_ptx_that_has_no_wait():
    command = [sys.executable, "-m", "tests.gpu.pdl_stress"]
    subprocess.run(command, env=child_environment() | FROM_PTX, check=True, timeout=600)


def test_the_stress_catches_kernels_without_the_wait(monkeypatch, tmp_path):
    gpu = gpu_of(torch.cuda.current_device())
    if gpu < (9, 0):
        pytest.skip("needs a GPU with programmatic dependent launch")
    try:
        toolchain = find_toolchain()
    except JITError as error:
        pytest.skip(f"needs a compiler: {error}")

    portable = spec.modules()[modules.PORTABLE]
    shutil.copytree(portable.root / "csrc", tmp_path / "csrc")
    header = tmp_path / "csrc/common/pdl.cuh"
    assert header.read_text().count("griddepcontrol.wait;") == 1
    header.write_text(header.read_text().replace("griddepcontrol.wait;", ""))
    with monkeypatch.context() as building:
        building.setenv("FLASHINFER_WORKSPACE_BASE", str(tmp_path))
        building.delenv("FLASHINFER_CUDA_ARCH_LIST", raising=False)
        library = Build(dataclasses.replace(portable, root=tmp_path), gpu, toolchain).run()

    loader = Loader(Installed([], []))
    loader.choose = lambda name, _: Choice("test", library) if name == portable.name else Choice()
    monkeypatch.setattr(dispatch, "catalog_of", lambda device: tactics.Catalog(device, gpu, loader))
    with dispatch.scoped():
        assert differing_rounds(200) > 0
