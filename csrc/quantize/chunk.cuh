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

// `Input` is __half, __nv_bfloat16 or __nv_fp8_e4m3, which is widened to __half as it is loaded.
template <typename Input>
class Chunk {
  static constexpr bool kBFloat16 = std::is_same_v<Input, __nv_bfloat16>;
  using Pair = std::conditional_t<kBFloat16, __nv_bfloat162, __half2>;
  static constexpr int kPairs = kChunkSize / 2;
  static constexpr int kVectors = kChunkSize * sizeof(Input) / sizeof(uint4);

 public:
  // Where chunk `index` of `row` lies, or null if it is padding.
  static __device__ __forceinline__ const uint4* find(const Problem& problem, uint32_t row,
                                                      uint32_t index) {
    if (row >= problem.rows || index >= problem.input_chunks) return nullptr;
    const char* start = static_cast<const char*>(problem.input) + row * problem.row_stride_bytes;
    return reinterpret_cast<const uint4*>(start) + size_t{index} * kVectors;
  }

  // Padding reads as zeros.
  __device__ __forceinline__ void load(const uint4* source) {
    uint4 raw[kVectors] = {};
    if (source) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) raw[i] = source[i];
    }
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

}  // namespace flashinfer::quantize
