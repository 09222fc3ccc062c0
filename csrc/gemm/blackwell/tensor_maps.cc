#include "csrc/gemm/blackwell/tensor_maps.h"

#include <cstring>
#include <optional>
#include <utility>

namespace flashinfer::gemm::blackwell {
namespace {

constexpr uint64_t kDenseBytes = 128 << 10;

thread_local std::optional<cudaError_t> status;

// Any other type counts as the narrowest, which can only make a tensor seem less dense.
int bits_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
      return 8;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
      return 16;
    default:
      return 4;
  }
}

// Drivers set a bit of the descriptor that is only safe for a tensor that starts densely.
void avoid_driver_fault(CUtensorMap* map) {
  uint64_t words[2];
  std::memcpy(words, map, sizeof(words));
  words[1] &= ~(uint64_t{1} << 21);
  std::memcpy(map, words, sizeof(words));
}

}  // namespace

bool starts_densely(CUtensorMapDataType type, cuuint32_t rank, const cuuint64_t* sizes,
                    const cuuint64_t* strides) {
  uint64_t dense_bytes = sizes[0] * bits_of(type) / 8;
  // The axes come in any order, and each round finds the next that continues the dense part.
  for (cuuint32_t round = 1; round < rank; ++round) {
    for (cuuint32_t axis = 1; axis < rank; ++axis) {
      if (strides[axis - 1] == dense_bytes) dense_bytes *= sizes[axis];
    }
  }
  return dense_bytes >= kDenseBytes;
}

CUresult encode_tensor_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                           const cuuint64_t* sizes, const cuuint64_t* strides,
                           const cuuint32_t* box, const cuuint32_t* steps,
                           CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const auto attempt = [&] {
    const auto encode = FLASHINFER_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
    return encode ? encode(map, type, rank, data, sizes, strides, box, steps, interleave, swizzle,
                           promotion, fill)
                  : CUDA_ERROR_NOT_SUPPORTED;
  };
  CUresult result = attempt();
  // Naming the current device gives a new thread its context.
  if (int device = 0; result == CUDA_ERROR_INVALID_CONTEXT &&
                      cudaGetDevice(&device) == cudaSuccess &&
                      cudaSetDevice(device) == cudaSuccess) {
    result = attempt();
  }
  if (!starts_densely(type, rank, sizes, strides)) avoid_driver_fault(map);
  status = result == CUDA_SUCCESS ? status.value_or(cudaSuccess) : cudaErrorInvalidValue;
  return CUDA_SUCCESS;
}

cudaError_t take_tensor_map_status() {
  return std::exchange(status, std::nullopt).value_or(cudaErrorNotSupported);
}

}  // namespace flashinfer::gemm::blackwell

// CUTLASS 4.3 calls this directly. Answering it here keeps libcuda out of the modules'
// dependencies.
CUresult cuDriverGetVersion(int* version) {
  return cudaDriverGetVersion(version) == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
