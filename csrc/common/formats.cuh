// The narrow number formats and their conversions. Every function gives the same bits on every GPU.
//
//   E2M1   4 bits: a sign, then 0, 0.5, 1, 1.5, 2, 3, 4, 6. The even index takes the low nibble.
//   E4M3   8 bits: up to 448, no infinity, 0x7F is NaN.
//   E5M2   8 bits: up to 57344, and the upper byte of an fp16.
//   UE8M0  8 bits: 2^(byte - 127), 0xFF is NaN.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

namespace flashinfer {

inline constexpr float kE2m1Max = 6.0f;
inline constexpr float kE4m3Max = 448.0f;
inline constexpr float kE5m2Max = 57344.0f;

__device__ __forceinline__ float e4m3_to_float(uint8_t code) {
  return __half2float(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
}

// Rounds to nearest even and saturates. `low` takes the low byte.
template <__nv_fp8_interpretation_t kType>
__device__ __forceinline__ uint16_t floats_to_fp8x2(float low, float high) {
#if __CUDA_ARCH__ >= 890
  return __nv_cvt_float2_to_fp8x2(make_float2(low, high), __NV_SATFINITE, kType);
#else
  // The toolkit's fallback goes through double. Adding a power of two whose last place is the
  // format's spacing at this magnitude does the rounding in one float addition.
  const auto encode = [](float value) -> uint32_t {
    constexpr bool kE4m3 = kType == __NV_E4M3;
    constexpr uint32_t kMantissa = kE4m3 ? 3 : 2, kLeastExponent = 127 - (kE4m3 ? 6 : 14);
    const float magnitude = fminf(fabsf(value), kE4m3 ? kE4m3Max : kE5m2Max);
    const uint32_t exponent = max(__float_as_uint(magnitude) >> 23, kLeastExponent);
    const float rounder = __uint_as_float((exponent + 23 - kMantissa) << 23);
    const uint32_t steps = __float_as_uint(magnitude + rounder) & 31;
    const uint32_t sign = __float_as_uint(value) >> 24 & 0x80;
    return isnan(value) ? 0x7F : sign | (((exponent - kLeastExponent) << kMantissa) + steps);
  };
  return encode(low) | encode(high) << 8;
#endif
}

__device__ __forceinline__ uint16_t floats_to_e4m3x2(float low, float high) {
  return floats_to_fp8x2<__NV_E4M3>(low, high);
}

__device__ __forceinline__ uint8_t float_to_e4m3(float value) {
  return floats_to_e4m3x2(value, 0.0f);
}

// Rounds a non-negative value up to a power of two, saturating at 2^127.
__device__ __forceinline__ uint8_t float_to_ue8m0_ceil(float value) {
  const uint32_t bits = __float_as_uint(value);
  if (value <= 0x1p-127f) return 0;
  return isnan(value) ? 0xFF : min((bits + 0x7FFFFF) >> 23, 0xFEu);
}

// Rounds eight values to nearest even and saturates at +-6; NaN becomes +6. `v[0]` takes the lowest
// nibble. Without `in_hardware`, even an image that has the instruction converts in software.
__device__ __forceinline__ uint32_t floats_to_e2m1x8(const float* v, bool in_hardware) {
  uint32_t packed = 0;
  // CUDA 12.8 has no family targets and names each specific target by a macro of its own.
#if __CUDA_ARCH__ >= 1000 &&                                                          \
    (defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || \
     defined(__CUDA_ARCH_FEAT_SM101_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL))
  if (in_hardware) {
    asm("{\n"
        ".reg .b8 b<4>;\n"
        "cvt.rn.satfinite.e2m1x2.f32 b0, %2, %1;\n"
        "cvt.rn.satfinite.e2m1x2.f32 b1, %4, %3;\n"
        "cvt.rn.satfinite.e2m1x2.f32 b2, %6, %5;\n"
        "cvt.rn.satfinite.e2m1x2.f32 b3, %8, %7;\n"
        "mov.b32 %0, {b0, b1, b2, b3};\n"
        "}"
        : "=r"(packed)
        : "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]), "f"(v[4]), "f"(v[5]), "f"(v[6]), "f"(v[7]));
    return packed;
  }
#endif
  // The code of a magnitude y is the concave function min(2y, y + 2, y/2 + 4, 7), rounded to even.
  // Adding 2^23 rounds each line and leaves the integer in the float's low bits.
  constexpr float kRound = 0x1p23f;
  constexpr uint32_t kRoundBits = 0x4B000000;
#pragma unroll
  for (int i = 7; i >= 0; --i) {
    const float y = fabsf(v[i]);
    const uint32_t code =
        min(min(__float_as_uint(fmaf(y, 2.0f, kRound)), __float_as_uint(y + (kRound + 2))),
            min(__float_as_uint(fmaf(y, 0.5f, kRound + 4)), kRoundBits + 7));
    packed = __funnelshift_l(__float_as_uint(v[i]), packed, 1) * 8 + code;
  }
  return packed - kRoundBits * 0x11111111u;
}

}  // namespace flashinfer
