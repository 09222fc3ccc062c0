// The operand layer: how each operand's numbers are stored, and which pairs of them make a GEMM.
// Kernels, planners and argument checks ask these tables, and do not name formats themselves.
//
// Switches over these enumerations have no default, so the compiler finds a missing case.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csrc/common/arithmetic.h"

namespace flashinfer::gemm {

// The type of the scale that a block of values along K shares.
enum class ScaleType {
  kNone,
  kFloat,  // with any strides; a kernel applies it to sums
  kE4m3,   // a byte in a swizzled layout of csrc/common/scale_layout.h, as is the next
  kUe8m0,
};

enum class Packing {
  kRows,   // each row is contiguous along K
  kTiles,  // values and scales are in the form of csrc/gemm/pack_weights.h
};

// The narrowest operand type of the tensor cores that holds the values exactly, byte scales
// included. csrc/gemm/widen.cuh converts to it. Every GPU can also take FP8 as fp16.
enum class MmaType { kFp8, kFp16, kBf16 };

struct OperandTraits {
  int bits;   // of a value
  int block;  // values under one scale, or 1
  ScaleType scale;
  Packing packing;
  MmaType mma;

  // Whether the scales are bytes in a swizzled layout.
  FLASHINFER_HOST_DEVICE constexpr bool has_swizzled_scales() const {
    return packing == Packing::kRows && (scale == ScaleType::kE4m3 || scale == ScaleType::kUe8m0);
  }

  FLASHINFER_HOST_DEVICE constexpr int64_t bytes(int64_t values) const { return values * bits / 8; }

  // Kernels take values 16 at a time, and only a block of floats may be cut short.
  FLASHINFER_HOST_DEVICE constexpr int k_multiple() const {
    return scale == ScaleType::kFloat || block < 16 ? 16 : block;
  }
};

// How one operand is stored. `Operand::type` tells the two kinds of FP8 apart.
enum class Encoding { kBf16, kFp8, kFp8Groupwise, kMxfp8, kMxfp4, kNvfp4, kPackedNvfp4 };

// clang-format off
FLASHINFER_HOST_DEVICE constexpr OperandTraits traits_of(Encoding encoding) {
  switch (encoding) {
    case Encoding::kBf16:         return {16,  1, ScaleType::kNone,  Packing::kRows,  MmaType::kBf16};
    case Encoding::kFp8:          return {8,   1, ScaleType::kNone,  Packing::kRows,  MmaType::kFp8};
    case Encoding::kFp8Groupwise: return {8, 128, ScaleType::kFloat, Packing::kRows,  MmaType::kFp8};
    case Encoding::kMxfp8:        return {8,  32, ScaleType::kUe8m0, Packing::kRows,  MmaType::kBf16};
    case Encoding::kMxfp4:        return {4,  32, ScaleType::kUe8m0, Packing::kRows,  MmaType::kBf16};
    case Encoding::kNvfp4:        return {4,  16, ScaleType::kE4m3,  Packing::kRows,  MmaType::kFp16};
    case Encoding::kPackedNvfp4:  return {4,  16, ScaleType::kE4m3,  Packing::kTiles, MmaType::kBf16};
  }
  __builtin_unreachable();
}
// clang-format on

// A GEMM's format is a pair of encodings: of the tokens (the rows of A) and the weights (of B).
enum class Format : int32_t { kFp8, kFp8Groupwise, kMxfp8, kNvfp4, kMxfp4, kBf16Nvfp4 };
constexpr int kFormatCount = 6;

struct FormatTraits {
  const char* name;
  Encoding tokens;
  Encoding weights;
};

// clang-format off
FLASHINFER_HOST_DEVICE constexpr FormatTraits traits_of(Format format) {
  switch (format) {
    case Format::kFp8:          return {"fp8",        Encoding::kFp8,          Encoding::kFp8};
    case Format::kFp8Groupwise: return {"groupwise",  Encoding::kFp8Groupwise, Encoding::kFp8Groupwise};
    case Format::kMxfp8:        return {"mxfp8",      Encoding::kMxfp8,        Encoding::kMxfp8};
    case Format::kNvfp4:        return {"nvfp4",      Encoding::kNvfp4,        Encoding::kNvfp4};
    case Format::kMxfp4:        return {"mxfp4",      Encoding::kMxfp4,        Encoding::kMxfp4};
    case Format::kBf16Nvfp4:    return {"bf16_nvfp4", Encoding::kBf16,         Encoding::kPackedNvfp4};
  }
  return {};
}
// clang-format on

static_assert(traits_of(Format{kFormatCount - 1}).name && !traits_of(Format{kFormatCount}).name,
              "kFormatCount must count the rows above");

FLASHINFER_HOST_DEVICE constexpr OperandTraits tokens_of(Format format) {
  return traits_of(traits_of(format).tokens);
}

FLASHINFER_HOST_DEVICE constexpr OperandTraits weights_of(Format format) {
  return traits_of(traits_of(format).weights);
}

// What K must be a multiple of.
FLASHINFER_HOST_DEVICE constexpr int k_multiple(Format format) {
  const int tokens = tokens_of(format).k_multiple(), weights = weights_of(format).k_multiple();
  return tokens > weights ? tokens : weights;
}

// Returns `function(std::integral_constant<Format, format>())`.
template <int kIndex = 0, class Function>
auto with_format(Format format, Function function) {
  constexpr Format kFormat{kIndex};
  static_assert(tokens_of(kFormat).mma == weights_of(kFormat).mma,
                "both operands must reach the tensor cores as one type");
  static_assert(tokens_of(kFormat).packing == Packing::kRows, "only weights can be packed");
  if constexpr (kIndex + 1 < kFormatCount) {
    if (format != kFormat) return with_format<kIndex + 1>(format, function);
  }
  return function(std::integral_constant<Format, kFormat>());
}

}  // namespace flashinfer::gemm
