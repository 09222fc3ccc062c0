// The tiles of the Hopper kernel, the route that each format takes to the tensor cores in each, and
// the stage of the pipeline that follows from both.
#pragma once

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm::hopper {

// A tile is up to kTileWeights rows of B by one of kTileTokens rows of A.
constexpr int kTileWeights = 128;
constexpr int kTileTokens[] = {16, 32, 64, 96, 128, 160, 192, 256};
constexpr int kTileCount = sizeof(kTileTokens) / sizeof(int);

// A block does one narrow tile, and has few enough registers to share its SM with a second block,
// which may be the next kernel's. It does wide tiles one after another, and has the SM to itself.
FLASHINFER_HOST_DEVICE constexpr bool is_narrow(int tokens) { return tokens <= 64; }

FLASHINFER_HOST_DEVICE constexpr bool is_fp4(Format format) {
  return format == Format::kNvfp4 || format == Format::kMxfp4 || format == Format::kBf16Nvfp4;
}

// MXFP8's sums need scaling every 32 of K, which beats widening only while there are few of them.
FLASHINFER_HOST_DEVICE constexpr bool multiplies_fp8(Format format, int tokens) {
  return format == Format::kMxfp8 ? tokens == 16 : !is_fp4(format);
}

// wgmma takes only one operand from registers, so tokens must reach shared memory widened. A block
// widens a few tokens itself; for many, a kernel that runs first does it once for all blocks.
FLASHINFER_HOST_DEVICE constexpr bool widens_in_block(Format format, int tokens) {
  return (format == Format::kNvfp4 || format == Format::kMxfp4) && tokens == 16;
}

FLASHINFER_HOST_DEVICE constexpr bool widens_first(Format format, int tokens) {
  return (format == Format::kNvfp4 || format == Format::kMxfp4 || format == Format::kMxfp8) &&
         tokens > 16;
}

// A thread has sums of a quarter of the tokens but of only two weights, so a scale per token is
// dear. Larger groupwise tiles therefore compute the transpose: A plays weights and B tokens.
FLASHINFER_HOST_DEVICE constexpr bool transposes(Format format, int tokens) {
  return format == Format::kFp8Groupwise && tokens >= 64;
}

// Four scales for each of 128 weights, in the 128x4 layout.
constexpr int kScaleAtomBytes = 512;

// A stage holds tokens, atoms of weight scales, token scales as floats, weights, and the scales of
// packed weights, in that order. Its unit along K is the slab: what 128 bytes of a token hold.
struct StageLayout {
  int slabs;
  int k;
  int slab_bytes;
  int atoms;
  int atoms_offset;
  int floats;
  int floats_offset;
  int weight_row_bytes;
  int weights_offset;
  int packed_scale_row_bytes;

  FLASHINFER_HOST_DEVICE constexpr int packed_scales_offset(int weights) const {
    return weights_offset + weights * weight_row_bytes;
  }

  FLASHINFER_HOST_DEVICE constexpr int bytes(int weights) const {
    return round_up(packed_scales_offset(weights) + weights * packed_scale_row_bytes, 1024);
  }
};

FLASHINFER_HOST_DEVICE constexpr StageLayout stage_layout(Format format, int tokens) {
  const bool fp8 = multiplies_fp8(format, tokens);
  StageLayout s{};
  s.slabs = fp8 || tokens > 128 ? 1 : tokens == 16 ? 4 : 2;
  s.k = s.slabs * (fp8 ? 128 : 64);
  s.slab_bytes = tokens * 128;
  if (format == Format::kMxfp8 || format == Format::kMxfp4) {
    s.atoms = ceil_div(s.k, 128);
  } else if (format == Format::kNvfp4) {
    s.atoms = s.k / 64;
  }
  s.atoms_offset = s.slabs * s.slab_bytes;
  s.floats = fp8 && format == Format::kMxfp8 ? 4 * tokens : 0;
  s.floats_offset = s.atoms_offset + s.atoms * kScaleAtomBytes;
  s.weight_row_bytes = is_fp4(format) ? s.k / 2 : s.k;
  s.weights_offset = round_up(s.floats_offset + 4 * s.floats, 1024);
  s.packed_scale_row_bytes = format == Format::kBf16Nvfp4 ? s.k / 16 : 0;
  return s;
}

}  // namespace flashinfer::gemm::hopper
