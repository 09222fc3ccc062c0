// The tiles of the Hopper kernel, and the route to the tensor cores that a format's traits imply.
#pragma once

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm::hopper {

// A tile is up to this many rows of B by up to this many rows of A, which are its width.
constexpr int kTileWeights = 128;
constexpr int kMaxTokens = 256;

FLASHINFER_HOST_DEVICE constexpr bool is_served(Format format) {
  return format <= Format::kBf16Nvfp4;
}

// Only these operands come in batches, or in blocks along K.
FLASHINFER_HOST_DEVICE constexpr bool is_unscaled(Format format) {
  return weights_of(format).scale == ScaleType::kNone;
}

FLASHINFER_HOST_DEVICE constexpr bool is_groupwise(Format format) {
  return weights_of(format).scale == ScaleType::kFloat;
}

// A thread has sums for many rows, so their scales take much code and compile time. The kernels
// hold it only for the formats whose operators have such scales. All take the rest of the epilogue.
FLASHINFER_HOST_DEVICE constexpr bool takes_row_scales(Format format) {
  return tokens_of(format).bits == 4;
}

template <class... Widths>
FLASHINFER_HOST_DEVICE constexpr bool is_one_of(int tokens, Widths... widths) {
  return ((tokens == widths) || ...);
}

// Each width takes about half a second to compile, so each encoding of the tokens has those that
// gain it most.
FLASHINFER_HOST_DEVICE constexpr bool is_width(Format format, int tokens) {
  switch (traits_of(format).tokens) {
    case Encoding::kFp8:
      return is_one_of(tokens, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256);
    case Encoding::kFp8Groupwise:
      return is_one_of(tokens, 16, 32, 64, 96, 128, 160, 192, 256);
    case Encoding::kMxfp8:
      return is_one_of(tokens, 16, 32, 64, 96, 112, 128, 144, 176, 240, 256);
    case Encoding::kMxfp4:
      return is_one_of(tokens, 8, 16, 32, 64, 96, 128, 192, 256);
    case Encoding::kNvfp4:
      return is_one_of(tokens, 8, 16, 32, 64, 96, 112, 128, 176, 192, 256);
    case Encoding::kBf16:
      return is_one_of(tokens, 8, 16, 32, 48, 64, 96, 112, 128, 160, 176, 192, 256);
    default:
      return false;
  }
  __builtin_unreachable();
}

// The width of the kernel that runs a tile. Those for FP8 have a loop for each of several widths.
// Where wgmma holds the sums themselves, the assembler cannot fit such loops in the registers.
FLASHINFER_HOST_DEVICE constexpr int capacity_for(Format format, int tokens) {
  return is_unscaled(format) && tokens > 32 ? round_up(tokens, 64) : tokens;
}

// The next smaller width of the same kernel, or 0.
FLASHINFER_HOST_DEVICE constexpr int narrower(Format format, int tokens) {
  int width = tokens - 8;
  while (width > 0 && !is_width(format, width)) width -= 8;
  return capacity_for(format, width) == capacity_for(format, tokens) ? width : 0;
}

FLASHINFER_HOST_DEVICE constexpr int narrowest(Format format, int tokens) {
  while (narrower(format, tokens) > 0) tokens = narrower(format, tokens);
  return tokens;
}

// All widths of a kernel agree on what follows.

// Such a block has few enough registers to share its SM with a second, which may be the next
// kernel's.
FLASHINFER_HOST_DEVICE constexpr bool is_narrow(int tokens) { return tokens <= 64; }

// MXFP8's sums need scaling every 32 of K, which beats widening only while there are few of them.
FLASHINFER_HOST_DEVICE constexpr bool multiplies_fp8(Format format, int tokens) {
  return weights_of(format).mma == MmaType::kFp8 ||
         (tokens_of(format).bits == 8 && weights_of(format).bits == 8 && tokens <= 16);
}

// Whether a block can do more than one tile, or a part of one. The tiles that mostly wait on memory
// would gain less from that than the longer code costs them.
FLASHINFER_HOST_DEVICE constexpr bool takes_many_jobs(Format format, int tokens) {
  return tokens > (multiplies_fp8(format, tokens) ? 64 : 16);
}

// wgmma takes only one operand from registers, so tokens must reach shared memory widened. A block
// widens a few tokens itself; for many, a kernel that runs first does it once for all blocks.
FLASHINFER_HOST_DEVICE constexpr bool widens_in_block(Format format, int tokens) {
  return tokens_of(format).bits == 4 && tokens <= 16;
}

FLASHINFER_HOST_DEVICE constexpr bool widens_first(Format format, int tokens) {
  return tokens_of(format).has_swizzled_scales() && !multiplies_fp8(format, tokens) &&
         !widens_in_block(format, tokens);
}

// A thread has sums of a quarter of the tokens but of only two weights, so a scale per token is
// dear. Larger groupwise tiles therefore compute the transpose: A plays weights and B tokens.
FLASHINFER_HOST_DEVICE constexpr bool transposes(Format format, int tokens) {
  return is_groupwise(format) && tokens > 32;
}

}  // namespace flashinfer::gemm::hopper
