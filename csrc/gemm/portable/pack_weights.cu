#include "csrc/common/launch.cuh"
#include "csrc/common/scale_layout.h"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm {
namespace {

using PackedNvfp4 = Widening<Encoding::kPackedNvfp4>;

constexpr int kWarps = 8;

// A warp packs one tile. Each of four neighbouring lanes reads one block of an upper and a lower
// row, which is their part of one fragment, and encodes it for all four.
__global__ void __launch_bounds__(32 * kWarps)
    pack_nvfp4_tiles(const uint2* values, const uint8_t* scales, uint32_t blocks, uint32_t tiles,
                     uint4* packed_values, uint32_t* packed_scales) {
  pdl_wait();
  const uint32_t tile = blockIdx.x * kWarps + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (tile >= tiles) return;
  const uint32_t tiles_per_row = ceil_div(blocks, 4u);
  const uint32_t upper_row = tile / tiles_per_row * kPackedTileRows + lane / 4;
  const uint32_t block = tile % tiles_per_row * 4 + lane % 4;

  uint2 codes[2] = {};
  uint8_t scale_codes[2] = {};
  if (block < blocks) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const uint32_t row = upper_row + 8 * lower;
      codes[lower] = values[size_t{row} * blocks + block];
      scale_codes[lower] = scales[scale_index(SfLayout::k128x4, row, block, blocks)];
    }
  }

  uint32_t words[4] = {}, scale_word = 0;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    // A packed scale is never zero or negative, so the values take on both properties.
    const float scale = e4m3_to_float(scale_codes[lower]);
    const uint32_t kept = scale == 0.0f ? 0 : ~0u, signs = scale < 0.0f ? 0x88888888 : 0;
    scale_word |= PackedNvfp4::encode_scale(fabsf(scale)) << 8 * (lane % 2 + 2 * lower);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t pairs = ((half ? codes[lower].y : codes[lower].x) ^ signs) & kept;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[i] |= PackedNvfp4::encode_pair(pairs >> 8 * i, 2 * half + lower);
      }
    }
  }
  transpose_quad(words);
  scale_word |= __shfl_xor_sync(~0u, scale_word, 1);
  packed_values[size_t{tile} * 32 + lane] = {words[0], words[1], words[2], words[3]};
  if (lane % 2 == 0) packed_scales[size_t{tile} * 16 + lane / 2] = scale_word;
}

}  // namespace

cudaError_t pack_nvfp4_weights(const void* values, const void* scales, int32_t n, int32_t k,
                               void* packed_values, void* packed_scales, cudaStream_t stream) {
  const uint32_t blocks = k / PackedNvfp4::kBlock;
  const uint32_t tiles = n / kPackedTileRows * ceil_div(blocks, 4u);  // 2^32 would be 2 TiB.
  return launch<pack_nvfp4_tiles>(
      {ceil_div(tiles, kWarps), 32 * kWarps, 0, stream}, static_cast<const uint2*>(values),
      static_cast<const uint8_t*>(scales), blocks, tiles, static_cast<uint4*>(packed_values),
      static_cast<uint32_t*>(packed_scales));
}

}  // namespace flashinfer::gemm
