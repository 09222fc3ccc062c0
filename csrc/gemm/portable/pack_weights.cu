// A warp packs or unpacks one tile. Each of four neighbouring lanes has 16 values of an upper and a
// lower row, and a share of them belongs to each of the four.
#include "csrc/common/launch.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm {
namespace {

using PackedNvfp4 = Widening<Encoding::kPackedNvfp4>;

constexpr int kWarps = 8;

// Where a lane's values and scales are, in both forms.
class Place {
 public:
  __device__ explicit Place(const Repacking& w)
      : w_(w), block_(traits_of(w.encoding).block), tile_(blockIdx.x * kWarps + threadIdx.x / 32) {
    const uint32_t tiles_per_row = ceil_div(w.k, kPackedTileColumns);
    upper_row_ = tile_ / tiles_per_row * kPackedTileRows + lane() / 4;
    column_ = tile_ % tiles_per_row * kPackedTileColumns + lane() % 4 * 16;
  }

  static __device__ uint32_t lane() { return threadIdx.x % 32; }
  __device__ bool has_tile() const { return upper_row_ - lane() / 4 < w_.n; }
  __device__ bool has_row(int lower) const { return row(lower) < w_.n && column_ < w_.k; }

  __device__ uint2& values(int lower) const {
    return static_cast<uint2*>(w_.values)[(size_t{row(lower)} * w_.k + column_) / 16];
  }

  __device__ uint8_t& scale(int lower) const {
    const int64_t index = scale_index(w_.scale_layout, row(lower), column_ / block_, w_.k / block_);
    return static_cast<uint8_t*>(w_.scales)[index];
  }

  __device__ uint4& packed_values() const {
    return static_cast<uint4*>(w_.value_tiles)[size_t{tile_} * 32 + lane()];
  }

  __device__ uint8_t& packed_scale(int lower) const {
    const uint32_t blocks = kPackedTileColumns / block_, block = lane() % 4 * blocks / 4;
    const size_t first = (size_t{tile_} * 8 + lane() / 4) * 2 * blocks;
    return static_cast<uint8_t*>(w_.scale_tiles)[first + block / 2 * 4 + block % 2 + 2 * lower];
  }

 private:
  __device__ uint32_t row(int lower) const { return upper_row_ + 8 * lower; }

  const Repacking& w_;
  uint32_t block_, tile_, upper_row_, column_;
};

// The bits that four codes set in a word of kMxfp4ForFp8, as its first or its second four.
__device__ __forceinline__ uint32_t encode_four(uint32_t codes, int second) {
  uint32_t word = (codes & 0x7777) << 16 * second;
#pragma unroll
  for (int i = 0; i < 4; ++i) word |= (codes >> 4 * i & 8) << 8 * i + 4 * !second;
  return word;
}

__device__ __forceinline__ uint32_t decode_four(uint32_t word, int second) {
  uint32_t codes = word >> 16 * second & 0x7777;
#pragma unroll
  for (int i = 0; i < 4; ++i) codes |= (word >> 8 * i + 4 * !second & 8) << 4 * i;
  return codes;
}

__global__ void __launch_bounds__(32 * kWarps) pack_tiles(const __grid_constant__ Repacking w) {
  pdl_wait();
  const Place place(w);
  if (!place.has_tile()) return;
  const int odd = place.lane() % 2;
  uint2 values[2] = {};
  uint8_t scales[2] = {};
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    if (place.has_row(lower))
      values[lower] = place.values(lower), scales[lower] = place.scale(lower);
  }

  uint32_t words[4] = {};
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    uint32_t halves[2] = {values[lower].x, values[lower].y};
    if (w.encoding == Encoding::kPackedNvfp4) {
      // A packed scale is never zero or negative, so the values take on both properties.
      const float scale = e4m3_to_float(scales[lower]);
      for (uint32_t& half : halves) half = scale == 0 ? 0 : scale < 0 ? half ^ 0x88888888 : half;
      place.packed_scale(lower) = PackedNvfp4::encode_scale(fabsf(scale));
    } else if (!odd) {
      place.packed_scale(lower) = kNoDrop - scales[lower];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (w.encoding == Encoding::kMxfp4ForFp8) {
        const uint32_t own = encode_four(halves[i / 2] >> i % 2 * 16, odd);
        const uint32_t both = own | __shfl_xor_sync(~0u, own, 1);
        if (lower == odd) words[i] = both;
      } else {
        words[i] |= PackedNvfp4::encode_pair(halves[0] >> 8 * i, lower) |
                    PackedNvfp4::encode_pair(halves[1] >> 8 * i, 2 + lower);
      }
    }
  }
  transpose_quad(words);
  place.packed_values() = {words[0], words[1], words[2], words[3]};
}

__global__ void __launch_bounds__(32 * kWarps) unpack_tiles(const __grid_constant__ Repacking w) {
  pdl_wait();
  const Place place(w);
  if (!place.has_tile()) return;
  const int odd = place.lane() % 2;
  const uint4 packed = place.packed_values();
  uint32_t words[4] = {packed.x, packed.y, packed.z, packed.w};
  transpose_quad(words);
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    uint32_t halves[2] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (w.encoding == Encoding::kMxfp4ForFp8) {
        const uint32_t word = __shfl_sync(~0u, words[i], lower, 2);
        halves[i / 2] |= decode_four(word, odd) << i % 2 * 16;
      } else {
        halves[0] |= PackedNvfp4::decode_pair(words[i], lower) << 8 * i;
        halves[1] |= PackedNvfp4::decode_pair(words[i], 2 + lower) << 8 * i;
      }
    }
    if (!place.has_row(lower)) continue;
    place.values(lower) = {halves[0], halves[1]};
    const uint32_t code = place.packed_scale(lower);
    if (w.encoding == Encoding::kPackedNvfp4) {
      place.scale(lower) = float_to_e4m3(PackedNvfp4::decode_scale(code));
    } else if (!odd) {
      place.scale(lower) = kNoDrop - code;
    }
  }
}

// 2^32 tiles would be 2 TiB.
template <auto kKernel>
cudaError_t for_each_tile(const Repacking& w, cudaStream_t stream) {
  const uint32_t tiles =
      ceil_div(uint32_t(w.n), kPackedTileRows) * ceil_div(uint32_t(w.k), kPackedTileColumns);
  return launch<kKernel>({ceil_div(tiles, kWarps), 32 * kWarps, 0, stream}, w);
}

}  // namespace

cudaError_t pack_weights(const Repacking& weights, cudaStream_t stream) {
  return for_each_tile<pack_tiles>(weights, stream);
}

cudaError_t unpack_weights(const Repacking& weights, cudaStream_t stream) {
  return for_each_tile<unpack_tiles>(weights, stream);
}

}  // namespace flashinfer::gemm
