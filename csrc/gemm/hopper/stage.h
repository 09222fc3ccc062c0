// What a stage of the pipeline holds, and where.
#pragma once

#include "csrc/gemm/hopper/tiles.h"

namespace flashinfer::gemm::hopper {

// Four scales for each of 128 weights, in the 128x4 layout.
constexpr int kScaleAtomBytes = 512;

// A stage holds tokens, atoms of weight scales, token scales as floats, weights, and the scales of
// packed weights, in that order. Its unit along K is the slab: what 128 bytes of a token hold.
struct StageLayout {
  // These are the same for all widths of a kernel,
  int slabs;
  int k;
  int atoms;
  int weight_row_bytes;
  int packed_scale_row_bytes;
  // and these are not.
  int slab_bytes;
  int floats;
  int atoms_offset;
  int floats_offset;
  int weights_offset;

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
  s.slabs = fp8 || tokens > 128 ? 1 : tokens <= 16 ? 4 : 2;
  s.k = s.slabs * (fp8 ? 128 : 64);
  if (format == Format::kMxfp8 || format == Format::kMxfp4) {
    s.atoms = ceil_div(s.k, 128);
  } else if (format == Format::kNvfp4) {
    s.atoms = s.k / 64;
  }
  s.weight_row_bytes = is_fp4(format) ? s.k / 2 : s.k;
  s.packed_scale_row_bytes = format == Format::kBf16Nvfp4 ? s.k / 16 : 0;
  s.slab_bytes = tokens * 128;
  s.floats = fp8 && format == Format::kMxfp8 ? 4 * tokens : 0;
  s.atoms_offset = s.slabs * s.slab_bytes;
  s.floats_offset = s.atoms_offset + s.atoms * kScaleAtomBytes;
  s.weights_offset = round_up(s.floats_offset + 4 * s.floats, 1024);
  return s;
}

}  // namespace flashinfer::gemm::hopper
