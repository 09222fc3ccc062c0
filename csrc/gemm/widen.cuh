// Widens narrow encodings to pairs of 16-bit floats in registers, exactly, with their block scales
// multiplied in. Every GEMM kernel that cannot feed an encoding to its tensor cores goes through
// here.
//
// The unit of work is 16 consecutive values of one row, which become 8 registers. An encoding may
// order them as it likes: a dot product is unchanged as long as both operands agree.
#pragma once

#include <cstdint>

#include "csrc/common/formats.cuh"
#include "csrc/gemm/operand.h"

namespace flashinfer::gemm {

__device__ __forceinline__ __half2 as_half2(uint32_t bits) {
  return reinterpret_cast<const __half2&>(bits);
}

__device__ __forceinline__ uint32_t as_bits(__half2 pair) {
  return reinterpret_cast<const uint32_t&>(pair);
}

// One instruction, where the compiler would use two.
template <uint32_t kMask>
__device__ __forceinline__ uint32_t select_bits(uint32_t inside, uint32_t outside) {
  uint32_t bits;
  asm("lop3.b32 %0, %1, %3, %2, 0xE2;" : "=r"(bits) : "r"(inside), "r"(outside), "n"(kMask));
  return bits;
}

__device__ __forceinline__ uint32_t mul_bf16x2(uint32_t a, uint32_t b) {
  uint32_t product;
#if __CUDA_ARCH__ >= 900
  asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
#else
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000u));
#endif
  return product;
}

// 2^kExponent in both halves.
template <int kExponent>
constexpr uint32_t kBf16x2PowerOfTwo = uint32_t{127 + kExponent} * 0x00800080u;

// Bytes 2 * pair and 2 * pair + 1 of `word`, each sign-extended to 16 bits.
__device__ __forceinline__ uint32_t sign_extend_pair(uint32_t word, int pair) {
  uint32_t extended;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(word), "r"(pair ? 0xB3A2 : 0x9180));
  return extended;
}

// An E2M1 code with its sign on bf16's sign and its other bits across the border between exponent
// and mantissa reads as its value times 2^-126, the subnormal included.
constexpr uint32_t kE2m1InBf16x2 = 0x81C081C0;

// Bytes 2 * pair and 2 * pair + 1 of `word` as fp16.
__device__ __forceinline__ uint32_t e4m3_pair_to_fp16x2(uint32_t word, int pair) {
#if __CUDA_ARCH__ >= 890
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<uint16_t>(word >> 16 * pair)));
  return halves;
#else
  const uint32_t tiny = sign_extend_pair(word, pair) << 7 & 0xBF80BF80;
  const __half2 value = __hmul2(as_half2(tiny), __float2half2_rn(256.0f));
  const uint32_t is_nan = __heq2_mask(__habs2(value), __float2half2_rn(480.0f));
  return as_bits(value) | is_nan;
#endif
}

__device__ __forceinline__ uint32_t e5m2_pair_to_fp16x2(uint32_t word, int pair) {
  return __byte_perm(word, 0, pair ? 0x3424 : 0x1404);
}

__device__ __forceinline__ uint32_t ue8m0_to_bf16x2(uint32_t code) {
  // Byte 0 is the subnormal 2^-127. 0xFF lands on infinity, which 0 * x + x turns into NaN.
  uint32_t scale = max(code * 0x00800080u, 0x00400040u);
  asm("fma.rn.bf16x2 %0, %0, %1, %0;" : "+r"(scale) : "r"(0));
  return scale;
}

// What the kernels read from an encoding's traits.
template <Encoding kEncoding>
struct BasicWidening {
  static constexpr int kBits = traits_of(kEncoding).bits;
  static constexpr int kBlock = traits_of(kEncoding).block;
  static constexpr bool kFp16 = traits_of(kEncoding).mma != MmaType::kBf16;
  // Widened values are this many times too small, and the epilogue makes up for it.
  static constexpr float kGain = 1.0f;
  // Whether it has a `try_to_widen`.
  static constexpr bool kHasShortcut = false;
};

// Each encoding with byte scales specialises this, and adds `widen`. The 4-bit ones pair nibble i
// of a word with nibble i + 4.
template <Encoding kEncoding>
struct Widening : BasicWidening<kEncoding> {
  static_assert(traits_of(kEncoding).scale == ScaleType::kNone ||
                    traits_of(kEncoding).scale == ScaleType::kFloat,
                "an encoding with byte scales needs a Widening of its own");
};

template <>
struct Widening<Encoding::kNvfp4> : BasicWidening<Encoding::kNvfp4> {
  // Moved into an fp16, a code is 2^14 too small. Scales carry as much of that as 448 has room for.
  static constexpr float kGain = 0x1p7f;

  static __device__ __forceinline__ void widen(const uint32_t* raw, uint32_t scale_code,
                                               uint32_t (&pairs)[8]) {
    const __half2 scale = __low2half2(
        __hmul2(as_half2(e4m3_pair_to_fp16x2(scale_code, 0)), __float2half2_rn(0x1p14f / kGain)));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Each byte becomes the upper half of an fp16, with stray bits that the mask then clears.
      const uint32_t word = raw[i / 2];
      const uint32_t bytes = i % 2 ? select_bits<0x80808080>(word, word >> 3)
                                   : select_bits<0x80808080>(word << 4, word << 1);
      pairs[2 * i] = as_bits(__hmul2(as_half2(bytes << 8 & 0x8E008E00), scale));
      pairs[2 * i + 1] = as_bits(__hmul2(as_half2(bytes & 0x8E008E00), scale));
    }
  }
};

template <>
struct Widening<Encoding::kMxfp4> : BasicWidening<Encoding::kMxfp4> {
  // With this, bf16 holds every value under every scale, from 2^-128 to 6 * 2^127.
  static constexpr float kGain = 4.0f;

  static __device__ __forceinline__ void widen(const uint32_t* raw, uint32_t scale_code,
                                               uint32_t (&pairs)[8]) {
    const uint32_t scale = ue8m0_to_bf16x2(scale_code);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // One multiplication shifts both the sign and the magnitude.
      const uint32_t bytes = raw[i / 4] >> (i & 2) * 4;
      const uint32_t tiny = i % 2 ? (bytes & 0x00F000F0) * 0x0104 : (bytes & 0x000F000F) * 0x1040;
      pairs[i] = mul_bf16x2(mul_bf16x2(tiny & kE2m1InBf16x2, kBf16x2PowerOfTwo<126 - 2>), scale);
    }
  }
};

template <>
struct Widening<Encoding::kMxfp8> : BasicWidening<Encoding::kMxfp8> {
  // MXFP8 spans more than bf16 does. With this the smallest value, 2^-136, is still exact, and
  // those from 2^125 up become infinite, which overflow.cuh notices and repairs.
  static constexpr float kGain = 0x1p-3f;
  static constexpr bool kHasShortcut = true;

  static __device__ __forceinline__ void widen(const uint32_t* raw, uint32_t scale_code,
                                               uint32_t (&pairs)[8]) {
    // Moving bits would read NaN as 480. It reaches the result through the scale instead.
    const uint32_t scale = ue8m0_to_bf16x2(has_nan(raw) ? 0xFF : scale_code);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      pairs[i] = mul_bf16x2(mul_bf16x2(tiny_pair(raw, i), kBf16x2PowerOfTwo<120 + 3>), scale);
    }
  }

  // The same with half the multiplications. Fails for NaN, and for scales above 2^4.
  static __device__ __forceinline__ bool try_to_widen(const uint32_t* raw, uint32_t scale_code,
                                                      uint32_t (&pairs)[8]) {
    const uint32_t factor = (scale_code + 120 + 3) * 0x00800080u;
#pragma unroll
    for (int i = 0; i < 8; ++i) pairs[i] = mul_bf16x2(tiny_pair(raw, i), factor);
    return !has_nan(raw) & (scale_code <= 127 + 4);
  }

 private:
  // Two values, times 2^-120.
  static __device__ __forceinline__ uint32_t tiny_pair(const uint32_t* raw, int index) {
    return sign_extend_pair(raw[index / 2], index % 2) << 4 & 0x87F087F0;
  }

  // Adding 1 flips the sign of a byte only if it, or one that carries into it, is NaN.
  static __device__ __forceinline__ bool has_nan(const uint32_t* raw) {
    uint32_t flips = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) flips |= raw[i] ^ (raw[i] + 0x01010101);
    return flips & 0x80808080;
  }
};

// Stops the compiler from working an operand's address out again before every load.
template <class T>
__device__ __forceinline__ void keep_in_register(const T*& address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
}

// The bytes of a unit.
template <class Element>
struct alignas(2 * Element::kBits) Unit {
  uint32_t words[Element::kBits / 2];
};

// NVFP4 after pack_weights.cu. A word holds one thread's four registers of a 16 x 16 MMA operand,
// in K's natural order, with the bits where the fewest instructions extract them.
template <>
struct Widening<Encoding::kPackedNvfp4> : BasicWidening<Encoding::kPackedNvfp4> {
  // Scales carry as much of the missing 2^126 as 448 has room for.
  static constexpr float kScaleBoost = 0x1p119f;
  static constexpr float kGain = 0x1p126f / kScaleBoost;

  // The bits that the two codes of a byte set in a word, as its register `slot`.
  static __device__ __forceinline__ uint32_t encode_pair(uint32_t byte, int slot) {
    const uint32_t codes = (byte & 0xFF) * 0x1001;
    const auto bits = [&](uint32_t mask) { return codes & mask * 0x10001; };
    if (slot < 3) return (bits(8) << 12 | bits(7) << 6) >> 3 * slot;
    return bits(8) << 10 | bits(6) << 9 | bits(1) << 14;
  }

  // Bits 4 to 11 of the boosted scale as a bf16; the others are the same for every positive E4M3.
  static __device__ __forceinline__ uint32_t encode_scale(float magnitude) {
    return __float_as_uint(magnitude * kScaleBoost) >> 20 & 0xFF;
  }

  // One thread's share of a 16 x 64 tile. Bytes j % 2 and j % 2 + 2 of scale word j / 2 belong to
  // the upper and the lower row of fragment j.
  static __device__ __forceinline__ void widen(const uint4& values, const uint2& scales,
                                               uint32_t (&fragments)[4][4]) {
    const uint32_t words[4] = {values.x, values.y, values.z, values.w};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const uint32_t codes = j < 2 ? scales.x : scales.y;
      const uint32_t both = select_bits<0x0FF00FF0>(j % 2 ? codes >> 4 : codes << 4, 0x70007000);
      uint32_t upper, lower;
      asm("{\n"
          ".reg .b16 low, high;\n"
          "mov.b32 {low, high}, %2;\n"
          "mov.b32 %0, {low, low};\n"
          "mov.b32 %1, {high, high};\n"
          "}"
          : "=r"(upper), "=r"(lower)
          : "r"(both));
      const uint32_t word = words[j];
      fragments[j][0] = mul_bf16x2(word & kE2m1InBf16x2, upper);
      fragments[j][1] = mul_bf16x2(word << 3 & kE2m1InBf16x2, lower);
      fragments[j][2] = mul_bf16x2(word << 6 & kE2m1InBf16x2, upper);
      fragments[j][3] = mul_bf16x2((word >> 8 & 0x006C006C) * 0x421 & kE2m1InBf16x2, lower);
    }
  }
};

template <Format kFormat>
using TokenWidening = Widening<traits_of(kFormat).tokens>;

template <Format kFormat>
using WeightWidening = Widening<traits_of(kFormat).weights>;

// The sums of widened operands are this many times too small.
template <Format kFormat>
constexpr float kGainOfSums = TokenWidening<kFormat>::kGain * WeightWidening<kFormat>::kGain;

// Interleaves the units of rows g and g + 8 into four 16 x 16 MMA operands.
__device__ __forceinline__ void rows_to_fragments(const uint32_t (&upper)[8],
                                                  const uint32_t (&lower)[8],
                                                  uint32_t (&fragments)[4][4]) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    fragments[i / 2][i % 2 * 2] = upper[i];
    fragments[i / 2][i % 2 * 2 + 1] = lower[i];
  }
}

// Transposes the 4 x 4 matrix that four neighbouring lanes hold, a row each. This converts between
// 16 consecutive bytes per lane, which memory likes, and the 4 of every 16 that an MMA wants.
__device__ __forceinline__ void transpose_quad(uint32_t* row) {
#pragma unroll
  for (int bit = 1; bit <= 2; bit *= 2) {
    const bool high = threadIdx.x & bit;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i & bit) continue;
      const uint32_t received = __shfl_xor_sync(~0u, high ? row[i] : row[i + bit], bit);
      row[i] = high ? received : row[i];
      row[i + bit] = high ? row[i + bit] : received;
    }
  }
}

}  // namespace flashinfer::gemm
