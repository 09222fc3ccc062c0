"""Declares a CUDA toolkit, and lets other rules use the one that the build has chosen."""

load("//cuda_rules/private:audit.bzl", _run_audit = "run_audit")
load("//cuda_rules/private:configuration.bzl", _FROM_PLATFORM = "FROM_PLATFORM")
load("//cuda_rules/private:options.bzl", _MODE_FLAGS = "MODE_FLAGS", _NVCC_FLAGS = "NVCC_FLAGS")
load("//cuda_rules/private:providers.bzl", _CudaSelectionInfo = "CudaSelectionInfo")
load(
    "//cuda_rules/private:toolchain.bzl",
    _SELECTION_ATTRS = "SELECTION_ATTRS",
    _cuda_toolchain = "cuda_toolchain",
    _run_tool = "run_tool",
)

cuda_toolchain = _cuda_toolchain
run_audit = _run_audit
run_tool = _run_tool
CudaSelectionInfo = _CudaSelectionInfo
SELECTION_ATTRS = _SELECTION_ATTRS

# The default of the `archs` and `toolkit` flags.
FROM_PLATFORM = _FROM_PLATFORM

# What nvcc gets for every source under `-c opt`.
RELEASE_NVCC_FLAGS = _NVCC_FLAGS + _MODE_FLAGS["opt"]
