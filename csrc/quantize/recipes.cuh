// The block-scaled formats: how a block's largest magnitude gives its scale, and how its scaled
// elements are stored. Every step is correctly rounded, so a CPU can reproduce each bit.
#pragma once

#include <cfloat>
#include <cmath>

#include "csrc/quantize/eight_bit.cuh"
#include "csrc/quantize/problem.h"
#include "csrc/quantize/reader.cuh"

namespace flashinfer::quantize {

struct BlockScale {
  uint8_t code;
  float multiplier;  // Takes the block's elements into the range of the element format.
};

// What __frcp_rn computes from 2^-125 to 2^125, without its test for that range. 0 gives NaN.
__device__ __forceinline__ float midrange_reciprocal(float x) {
  float estimate;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
  return fmaf(estimate, -fmaf(x, estimate, -1.0f), estimate);
}

struct E2m1Elements {
  static constexpr float kMax = kE2m1Max;

  static __device__ __forceinline__ uint2 encode(const Problem& problem,
                                                 const float (&v)[kChunkSize]) {
    return {floats_to_e2m1x8(v, problem.hardware_e2m1),
            floats_to_e2m1x8(v + 8, problem.hardware_e2m1)};
  }
};

struct E4m3Elements {
  static constexpr float kMax = kE4m3Max;

  static __device__ __forceinline__ uint4 encode(const Problem&, const float (&v)[kChunkSize]) {
    return encode_e4m3(v);
  }
};

// Blocks of 16 E2M1 elements with an E4M3 scale, under a global scale.
struct Nvfp4 : E2m1Elements {
  static constexpr uint32_t kChunksPerBlock = 1;

  // Rows of padding read the last row's.
  static __device__ __forceinline__ float load_global(const Problem& problem, uint32_t row) {
    const GlobalScale& global = problem.global;
    return global.data ? global.data[global.per_row ? min(row, problem.rows - 1) : 0]
                       : global.value;
  }

  static __device__ __forceinline__ BlockScale scale(const Problem& problem, float amax,
                                                     float global) {
    if (problem.global.inverted) global = __frcp_rn(global);
    // The kernels are short of instructions, so one test stands for three: that the global scale is
    // usable, and that neither reciprocal below is near the ends of float's range.
    if (global >= 0x1p-100f && global <= 0x1p100f) {
      return scale(problem, amax, global, [](float x) { return midrange_reciprocal(x); });
    }
    return scale(problem, amax, usable_or_nan(global), [](float x) { return __frcp_rn(x); });
  }

 private:
  template <typename Reciprocal>
  static __device__ __forceinline__ BlockScale scale(const Problem& problem, float amax,
                                                     float global, Reciprocal reciprocal) {
    constexpr float kSixth = 1.0f / kMax;
    const bool engine = problem.global.transformer_engine;
    const float wanted = engine ? amax * (global * kSixth) : global * (amax * kSixth);
    // An all-zero tensor comes with an infinite global scale, and must still give zeros.
    const uint8_t code = amax == 0.0f ? 0 : float_to_e4m3(wanted);
    if (engine ? amax == 0.0f : code == 0) return {code, 0.0f};
    return {code, fminf(reciprocal(e4m3_to_float(code) * reciprocal(global)), FLT_MAX)};
  }
};

// Blocks of 32 elements with a power of two for a scale, rounded up so that nothing saturates.
template <typename Elements>
struct Mx : Elements {
  static constexpr uint32_t kChunksPerBlock = 2;

  static __device__ __forceinline__ float load_global(const Problem&, uint32_t) { return 1.0f; }

  // The whole warp must call it, since neighbouring lanes hold the halves of a block.
  static __device__ __forceinline__ BlockScale scale(const Problem&, float amax, float) {
    amax = lanes_amax(amax, kChunksPerBlock);
    const uint8_t code = float_to_ue8m0_ceil(amax * (1.0f / Elements::kMax));
    // 2^(127 - code), in a form that also reaches 2^-127, which is subnormal.
    return {code, code == 0 ? 0.0f : 0.5f * __uint_as_float((255u - code) << 23)};
  }
};

}  // namespace flashinfer::quantize
