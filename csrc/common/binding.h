// What every tvm-ffi binding needs: argument checks that name the argument, and the device and the
// stream of a tensor. For `.cc` files only.
#pragma once

#include <cuda_runtime_api.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include <cstdint>
#include <initializer_list>
#include <sstream>

// Raises the Python exception of that name with the streamed message. TVM_FFI_THROW would add line
// numbers, which tell a caller nothing and make a new comment a reason to compile again.
#define FLASHINFER_RAISE(kind) \
  ::tvm::ffi::details::ErrorBuilder(#kind, std::string(), false).stream()

// Raises Python's ValueError with the streamed message unless `condition` holds.
#define FLASHINFER_REQUIRE(condition) \
  if (condition) {                    \
  } else                              \
    FLASHINFER_RAISE(ValueError)

namespace flashinfer {

using tvm::ffi::TensorView;

inline constexpr DLDataType kUInt8{kDLUInt, 8, 1};
inline constexpr DLDataType kInt32{kDLInt, 32, 1};
inline constexpr DLDataType kFloat16{kDLFloat, 16, 1};
inline constexpr DLDataType kBFloat16{kDLBfloat, 16, 1};
inline constexpr DLDataType kFloat32{kDLFloat, 32, 1};
inline constexpr DLDataType kFloat8E4m3{kDLFloat8_e4m3fn, 8, 1};
inline constexpr DLDataType kFloat8E5m2{kDLFloat8_e5m2, 8, 1};
inline constexpr DLDataType kFloat8E8m0{kDLFloat8_e8m0fnu, 8, 1};
inline constexpr DLDataType kFloat4E2m1x2{kDLFloat4_e2m1fn, 4, 2};

// Raises Python's RuntimeError if a CUDA call failed.
inline void check_cuda(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or PyTorch would report it again, against its own next call.
  FLASHINFER_RAISE(RuntimeError) << what << " failed: " << cudaGetErrorString(status);
}

// A tensor under the name that the caller knows it by. The checks chain, and raise ValueError.
class Argument {
 public:
  Argument(const char* name, TensorView tensor) : name(name), tensor(tensor) {}

  const Argument& on_gpu() const {
    FLASHINFER_REQUIRE(tensor.device().device_type == kDLCUDA) << name << " must be a CUDA tensor";
    return *this;
  }

  const Argument& on_device_of(const Argument& other) const {
    const int device = on_gpu().tensor.device().device_id;
    const int expected = other.tensor.device().device_id;
    FLASHINFER_REQUIRE(device == expected)
        << name << " is on cuda:" << device << " but " << other.name << " is on cuda:" << expected;
    return *this;
  }

  const Argument& dtype(std::initializer_list<DLDataType> allowed) const {
    for (const DLDataType type : allowed) {
      if (tensor.dtype() == type) return *this;
    }
    std::ostringstream names;
    for (const DLDataType& type : allowed) {
      names << (&type == allowed.begin() ? "" : " or ") << type;
    }
    FLASHINFER_RAISE(ValueError) << name << " must be " << names.str() << ", not "
                                 << tensor.dtype();
  }

  const Argument& rank(int expected) const {
    FLASHINFER_REQUIRE(tensor.ndim() == expected)
        << name << " must have " << expected << " dimensions, not " << tensor.ndim();
    return *this;
  }

  const Argument& shape(std::initializer_list<int64_t> expected) const {
    rank(static_cast<int>(expected.size()));
    int dim = 0;
    for (const int64_t size : expected) {
      FLASHINFER_REQUIRE(tensor.size(dim) == size)
          << name << " must have size " << size << " in dimension " << dim << ", not "
          << tensor.size(dim);
      ++dim;
    }
    return *this;
  }

  const Argument& numel(int64_t expected) const {
    FLASHINFER_REQUIRE(tensor.numel() == expected)
        << name << " must have " << expected << " elements, not " << tensor.numel();
    return *this;
  }

  const Argument& contiguous() const {
    FLASHINFER_REQUIRE(is_contiguous()) << name << " must be contiguous";
    return *this;
  }

  const Argument& aligned(uintptr_t bytes) const {
    FLASHINFER_REQUIRE(reinterpret_cast<uintptr_t>(data()) % bytes == 0)
        << name << " must start at a multiple of " << bytes << " bytes; clone() it";
    return *this;
  }

  // tvm-ffi 0.1.11 looks at the strides of an empty tensor, which mean nothing.
  bool is_contiguous() const { return tensor.IsContiguous() || tensor.numel() == 0; }

  int64_t element_bytes() const { return tensor.dtype().bits * tensor.dtype().lanes / 8; }

  template <typename T = void>
  T* data() const {
    return reinterpret_cast<T*>(static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset());
  }

  const char* const name;
  const TensorView tensor;
};

// Makes a tensor's GPU the current one for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(const Argument& argument)
      : DeviceScope(argument.on_gpu().tensor.device().device_id) {}
  explicit DeviceScope(int device) : device_(device) {
    check_cuda(cudaGetDevice(&previous_), "cudaGetDevice");
    if (previous_ != device_) check_cuda(cudaSetDevice(device_), "cudaSetDevice");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

  // PyTorch's current stream. tvm-ffi records it for the device of the call's first CUDA tensor.
  cudaStream_t stream() const {
    return static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, device_));
  }

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace flashinfer
