"""Modules that only the CUDA rules make. docs/testing.md says how to build and name them."""

import ctypes
import os

import pytest
import torch
import tvm_ffi


def built(variable):
    return os.environ.get(variable, "").split() or pytest.skip(f"{variable} names no built module")


def test_module_built_for_ampere_alone_runs_on_any_later_gpu():
    x, y = torch.randn(2, 1000, device="cuda")
    expected = 2 * x + y
    tvm_ffi.load_module(built("SAXPY_FOR_80")[0]).saxpy(2.0, x, y)
    torch.testing.assert_close(y, expected)


def test_separately_compiled_host_and_device_code_find_each_other():
    major, minor = torch.cuda.get_device_capability()
    for path in built("PROBE_MODULES"):
        out = torch.zeros(5, dtype=torch.int32, device="cuda")
        assert ctypes.CDLL(path).probe(ctypes.c_void_p(out.data_ptr())) == 0, path
        values = out.tolist()
        assert 750 <= values.pop(3) <= 100 * major + 10 * minor, path
        assert values == [31, 13, -1, 17], path


def test_device_linking():
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    assert ctypes.CDLL(built("RELOCATABLE_MODULE")[0]).probe(ctypes.c_void_p(out.data_ptr())) == 0
    assert out.item() == 42


def test_both_sides_of_a_diamond_share_a_device_variable():
    for path in built("DIAMOND_LIBRARIES"):
        out = torch.zeros(2, dtype=torch.int32, device="cuda")
        assert ctypes.CDLL(path).probe(ctypes.c_void_p(out.data_ptr())) == 42, path
        assert out.tolist() == [1, 2], path


def test_cub_and_thrust():
    out = torch.zeros(32, dtype=torch.int32, device="cuda")
    assert ctypes.CDLL(built("CUB_MODULE")[0]).probe(ctypes.c_void_p(out.data_ptr())) == 528
    assert out.tolist() == list(range(1, 33))


def test_cublas():
    out = torch.zeros(32, device="cuda")
    assert ctypes.CDLL(built("BLAS_MODULE")[0]).probe(ctypes.c_void_p(out.data_ptr())) == 11440
