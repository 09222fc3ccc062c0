#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContextLight.h>  // It includes cuBLAS, cuSPARSE and cuSOLVER.
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

int runtime_major(int* out);

namespace {

at::Tensor scale(const at::Tensor& x) {
  TORCH_CHECK(x.dim() == 1, "x must be a vector");
  return x.mul(runtime_major(nullptr));
}

}  // namespace

TORCH_LIBRARY(with_torch, library) { library.def("scale", scale); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", scale); }
