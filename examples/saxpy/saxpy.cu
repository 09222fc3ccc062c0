// y = a * x + y. From Python: tvm_ffi.load_module("saxpy.so").saxpy(2.0, x, y)

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/device_guard.h>
#include <tvm/ffi/function.h>

namespace {

__global__ void saxpy_kernel(float a, const float* x, float* y, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

bool is_cuda_float32(tvm::ffi::TensorView tensor) {
  return tensor.device().device_type == kDLCUDA && tensor.IsContiguous() &&
         tensor.dtype() == DLDataType{kDLFloat, 32, 1};
}

void saxpy(float a, tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
  const int device = y.device().device_id;
  TVM_FFI_CHECK(is_cuda_float32(x) && is_cuda_float32(y), ValueError)
      << "x and y must be contiguous float32 CUDA tensors";
  TVM_FFI_CHECK(x.numel() == y.numel() && x.device().device_id == device, ValueError)
      << "x and y must have the same size and device";
  if (y.numel() == 0) return;

  constexpr int kThreads = 256;
  tvm::ffi::CUDADeviceGuard guard(device);
  const auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, device));
  saxpy_kernel<<<(y.numel() + kThreads - 1) / kThreads, kThreads, 0, stream>>>(
      a, static_cast<const float*>(x.data_ptr()), static_cast<float*>(y.data_ptr()), y.numel());
  const cudaError_t status = cudaGetLastError();
  TVM_FFI_CHECK(status == cudaSuccess, RuntimeError) << cudaGetErrorString(status);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(saxpy, saxpy);
