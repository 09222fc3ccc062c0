// Sixteen consecutive inputs, kept packed in a thread's registers.
#pragma once

#include <cstring>
#include <type_traits>

#include "csrc/common/formats.cuh"
#include "csrc/quantize/problem.h"

namespace flashinfer::quantize {

// About the threads that a large GPU holds at once. Only they can start before the previous kernel
// has ended, and prefetches from all the others would cost up to 4% of the bandwidth.
inline constexpr uint32_t kFirstWaveThreads = 1 << 18;

// Where chunk `index` of `row` lies, or null if it is padding.
template <typename Input>
__device__ __forceinline__ const uint4* find_chunk(const Problem& problem, uint32_t row,
                                                   uint32_t index) {
  constexpr int kVectors = kChunkSize * sizeof(Input) / sizeof(uint4);
  if (row >= problem.rows || index >= problem.input_chunks) return nullptr;
  const char* start = static_cast<const char*>(problem.input) + row * problem.row_stride_bytes;
  return reinterpret_cast<const uint4*>(start) + size_t{index} * kVectors;
}

// Padding reads as zeros.
template <int kVectors>
__device__ __forceinline__ void load_vectors(const uint4* source, uint4 (&raw)[kVectors]) {
#pragma unroll
  for (int i = 0; i < kVectors; ++i) raw[i] = {};
  if (source) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) raw[i] = source[i];
  }
}

// `Input` is __half, __nv_bfloat16 or __nv_fp8_e4m3, which is widened to __half as it is loaded.
template <typename Input>
class Chunk {
  static constexpr bool kBFloat16 = std::is_same_v<Input, __nv_bfloat16>;
  using Pair = std::conditional_t<kBFloat16, __nv_bfloat162, __half2>;
  static constexpr int kPairs = kChunkSize / 2;
  static constexpr int kVectors = kChunkSize * sizeof(Input) / sizeof(uint4);

 public:
  __device__ __forceinline__ void load(const uint4* source) {
    uint4 raw[kVectors];
    load_vectors(source, raw);
    if constexpr (kVectors == 2) {
      memcpy(words_, raw, sizeof(words_));
    } else {
      __nv_fp8x2_storage_t narrow[kPairs];
      memcpy(narrow, raw, sizeof(narrow));
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const __half2_raw wide = __nv_cvt_fp8x2_to_halfraw2(narrow[i], __NV_E4M3);
        words_[i] = wide.x | uint32_t{wide.y} << 16;
      }
    }
  }

  // The largest magnitude, or NaN if any element is NaN.
  __device__ __forceinline__ float amax() const {
    Pair largest = __habs2(pair(0));
#pragma unroll
    for (int i = 1; i < kPairs; ++i) largest = __hmax2_nan(largest, __habs2(pair(i)));
    return __low2float(__hmax2_nan(largest, __lowhigh2highlow(largest)));
  }

  __device__ __forceinline__ void multiply(float factor, float (&products)[kChunkSize]) const {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 values = kBFloat16 ? make_float2(__uint_as_float(words_[i] << 16),
                                                    __uint_as_float(words_[i] & 0xFFFF0000))
                                      : make_float2(__low2float(pair(i)), __high2float(pair(i)));
      // The intrinsic is never fused into what follows, which would skip this rounding.
      products[2 * i] = __fmul_rn(values.x, factor);
      products[2 * i + 1] = __fmul_rn(values.y, factor);
    }
  }

 private:
  __device__ __forceinline__ Pair pair(int i) const {
    Pair result;
    memcpy(static_cast<void*>(&result), &words_[i], sizeof(result));
    return result;
  }

  uint32_t words_[kPairs];
};

template <>
class Chunk<float> {
 public:
  __device__ __forceinline__ void load(const uint4* source) {
    uint4 raw[sizeof(values_) / sizeof(uint4)];
    load_vectors(source, raw);
    memcpy(values_, raw, sizeof(values_));
  }

  __device__ __forceinline__ float amax() const {
    uint32_t largest = 0;  // As an integer, NaN is the greatest magnitude.
#pragma unroll
    for (const float value : values_) largest = max(largest, __float_as_uint(value) & 0x7FFFFFFF);
    return __uint_as_float(largest);
  }

  __device__ __forceinline__ void multiply(float factor, float (&products)[kChunkSize]) const {
#pragma unroll
    for (int i = 0; i < kChunkSize; ++i) products[i] = __fmul_rn(values_[i], factor);
  }

 private:
  float values_[kChunkSize];
};

// Calls `launch` with a value of the input's type. E4M3 is left to the formats that take it.
template <typename Launch>
cudaError_t for_wide_input(const Problem& problem, Launch launch) {
  switch (problem.input_type) {
    case InputType::kFloat16:
      return launch(__half{});
    case InputType::kBFloat16:
      return launch(__nv_bfloat16{});
    case InputType::kFloat32:
      return launch(float{});
    case InputType::kE4m3:
      break;
  }
  return cudaErrorInvalidValue;
}

}  // namespace flashinfer::quantize
