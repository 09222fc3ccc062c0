// Elements of 8 bits under a float32 scale. Every step is correctly rounded, so a CPU can reproduce
// each bit.
#pragma once

#include <cfloat>

#include "csrc/quantize/amax.cuh"
#include "csrc/quantize/chunk.cuh"

namespace flashinfer::quantize {

// The scale that takes `amax` to `largest`. Its reciprocal is finite, and NaN is passed on.
__device__ __forceinline__ float dynamic_scale(float amax, float largest) {
  return larger_amax(__fdiv_rn(amax, largest), FLT_MIN);
}

// `encode_pair` turns two values into two bytes.
template <typename EncodePair>
__device__ __forceinline__ uint4 encode_bytes(const float (&v)[kChunkSize],
                                              EncodePair encode_pair) {
  const auto word = [&](int i) {
    return encode_pair(v[i], v[i + 1]) | uint32_t{encode_pair(v[i + 2], v[i + 3])} << 16;
  };
  return {word(0), word(4), word(8), word(12)};
}

__device__ __forceinline__ uint4 encode_e4m3(const float (&v)[kChunkSize]) {
  return encode_bytes(v, [](float low, float high) { return floats_to_e4m3x2(low, high); });
}

}  // namespace flashinfer::quantize
