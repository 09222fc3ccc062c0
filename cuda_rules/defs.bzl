"""The CUDA rules. docs/rules.md is their reference."""

load("//cuda_rules/private:library.bzl", _cuda_library = "cuda_library")
load("//cuda_rules/private:module.bzl", _cuda_module = "cuda_module")
load("//cuda_rules/private:providers.bzl", _CudaInfo = "CudaInfo", _CudaModuleInfo = "CudaModuleInfo")

cuda_library = _cuda_library
cuda_module = _cuda_module
CudaInfo = _CudaInfo
CudaModuleInfo = _CudaModuleInfo
