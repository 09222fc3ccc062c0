"""The CUDA rules. docs/rules.md and docs/wheels.md are their reference."""

load("//cuda_rules/private:extension.bzl", _cuda_extension = "cuda_extension")
load("//cuda_rules/private:host_library.bzl", _cuda_host_library = "cuda_host_library")
load("//cuda_rules/private:library.bzl", _cuda_library = "cuda_library")
load("//cuda_rules/private:module.bzl", _cuda_module = "cuda_module")
load("//cuda_rules/private:providers.bzl", _CudaInfo = "CudaInfo", _CudaModuleInfo = "CudaModuleInfo")
load("//cuda_rules/private:wheel.bzl", _CudaModuleSetInfo = "CudaModuleSetInfo", _cuda_wheel = "cuda_wheel")

cuda_host_library = _cuda_host_library
cuda_extension = _cuda_extension
cuda_library = _cuda_library
cuda_module = _cuda_module
cuda_wheel = _cuda_wheel
CudaInfo = _CudaInfo
CudaModuleInfo = _CudaModuleInfo
CudaModuleSetInfo = _CudaModuleSetInfo
