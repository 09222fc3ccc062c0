#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "scale.h"

namespace {

using torch::stable::Tensor;

Tensor scale(const Tensor& x, double factor) {
  STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float && x.is_contiguous(),
                  "x must be a contiguous float32 tensor");
  const torch::stable::accelerator::DeviceGuard guard(x.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(x.get_device_index(), &stream));

  Tensor y = torch::stable::empty_like(x);
  const cudaError_t status =
      launch_scale(x.const_data_ptr<float>(), factor, y.mutable_data_ptr<float>(), x.numel(),
                   static_cast<cudaStream_t>(stream));
  STD_TORCH_CHECK(status == cudaSuccess, cudaGetErrorString(status));
  return y;
}

}  // namespace

STABLE_TORCH_LIBRARY(my_ops, library) { library.def("scale(Tensor x, float factor) -> Tensor"); }

STABLE_TORCH_LIBRARY_IMPL(my_ops, CUDA, library) { library.impl("scale", TORCH_BOX(&scale)); }
