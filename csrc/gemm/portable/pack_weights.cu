#include "csrc/common/launch.cuh"
#include "csrc/common/scale_layout.h"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm {
namespace {

constexpr int kWarps = 8;

// A warp packs one tile, and each lane writes what the same lane of a GEMM will read.
__global__ void __launch_bounds__(32 * kWarps)
    pack_nvfp4_tiles(const uint2* values, const uint8_t* scales, int n, int k, uint4* packed_values,
                     uint2* packed_scales) {
  pdl_wait();
  const int64_t tile = int64_t{blockIdx.x} * kWarps + threadIdx.x / 32;
  const int lane = threadIdx.x % 32, blocks = k / Nvfp4::kBlock;
  const int tiles_per_row = ceil_div(k, kPackedTileColumns);
  const int64_t upper_row = tile / tiles_per_row * kPackedTileRows + lane / 4;
  const int first_block = tile % tiles_per_row * 4;
  if (upper_row >= n) return;

  uint32_t words[4] = {}, scale_words[2] = {};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int fragment = i / 2, lower = i % 2, block = first_block + fragment;
    if (block >= blocks) continue;
    const int64_t row = upper_row + 8 * lower;
    const uint2 codes = values[row * blocks + block];
    const float scale = e4m3_to_float(scales[scale_index(SfLayout::k128x4, row, block, blocks)]);
    // A packed scale is never zero or negative, so the values take on both properties.
    if (scale == 0.0f) continue;
    const uint32_t signs = scale < 0.0f ? 0x88 : 0;
    scale_words[fragment / 2] |= PackedNvfp4::encode_scale(fabsf(scale))
                                 << 8 * (fragment % 2 + 2 * lower);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t pair = (half ? codes.y : codes.x) >> lane % 4 * 8 ^ signs;
      words[fragment] |= PackedNvfp4::encode_pair(pair, 2 * half + lower);
    }
  }
  packed_values[tile * 32 + lane] = {words[0], words[1], words[2], words[3]};
  if (lane % 4 == 0) packed_scales[tile * 8 + lane / 4] = {scale_words[0], scale_words[1]};
}

}  // namespace

cudaError_t pack_nvfp4_weights(const void* values, const void* scales, int32_t n, int32_t k,
                               void* packed_values, void* packed_scales, cudaStream_t stream) {
  const int64_t tiles = int64_t{n / kPackedTileRows} * ceil_div(k, kPackedTileColumns);
  return launch<pack_nvfp4_tiles>(
      {dim3(ceil_div(tiles, kWarps)), dim3(32 * kWarps), 0, stream},
      static_cast<const uint2*>(values), static_cast<const uint8_t*>(scales), n, k,
      static_cast<uint4*>(packed_values), static_cast<uint2*>(packed_scales));
}

}  // namespace flashinfer::gemm
