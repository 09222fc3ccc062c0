// Each format's route to mma.sync: a reader for eight tokens, one for sixteen weights, and what to
// do with their sums.
#pragma once

#include <cstdint>

#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/portable/readers.cuh"

namespace flashinfer::gemm::portable {

// Sixteen rows of weights, as two readers of eight.
template <class RowReader>
class RowPair {
 public:
  struct Raw {
    typename RowReader::Raw upper, lower;
  };

  __device__ RowPair(const Row& upper, const Row& lower) : upper_(upper), lower_(lower) {}

  __device__ Raw load(int step) const { return {upper_.load(step), lower_.load(step)}; }

  __device__ void prefetch(int step) const {
    upper_.prefetch(step);
    lower_.prefetch(step);
  }

  __device__ void widen(const Raw& raw, int unit, uint32_t (&fragments)[4][4]) const {
    uint32_t upper[8], lower[8];
    upper_.widen(raw.upper, unit, upper);
    lower_.widen(raw.lower, unit, lower);
    rows_to_fragments(upper, lower, fragments);
  }

 private:
  RowReader upper_, lower_;
};

// Sixteen rows of packed weights. A unit is one of their tiles.
class PackedRows {
 public:
  struct Raw {
    uint32_t words[2][4];
    uint2 scales[2];
  };

  __device__ PackedRows(const Row& upper, const Row&)
      : tiles_(ceil_div(upper.k, kPackedTileColumns)) {
    const int64_t first = int64_t{upper.index / kPackedTileRows} * tiles_;
    values_ = static_cast<const uint8_t*>(upper.operand.data) + first * kPackedTileValueBytes +
              threadIdx.x % 32 * 16;
    scales_ = static_cast<const uint2*>(upper.operand.scales) + first * kScaleWords + quad_row();
  }

  __device__ Raw load(int step) const {
    Raw raw;
#pragma unroll
    for (int unit = 0; unit < 2; ++unit) {
      const int64_t tile = 2 * step + unit;
      load_16_bytes(raw.words[unit], values_ + tile * kPackedTileValueBytes, tile < tiles_);
      raw.scales[unit] = tile < tiles_ ? scales_[tile * kScaleWords] : uint2{};
    }
    return raw;
  }

  __device__ void prefetch(int step) const {
    for (int64_t tile = 2 * step; tile < min(2 * step + 2, tiles_); ++tile) {
      prefetch_to_l2(values_ + tile * kPackedTileValueBytes);
      prefetch_to_l2(scales_ + tile * kScaleWords);
    }
  }

  __device__ void widen(const Raw& raw, int unit, uint32_t (&fragments)[4][4]) const {
    const uint32_t* words = raw.words[unit];
    PackedNvfp4::widen({words[0], words[1], words[2], words[3]}, raw.scales[unit], fragments);
  }

 private:
  static constexpr int kScaleWords = kPackedTileScaleBytes / sizeof(uint2);

  int tiles_;
  const uint8_t* values_;
  const uint2* scales_;
};

template <class TokenReader, class WeightReader, bool kWidensToFp16>
struct BasicRoute {
  using Tokens = TokenReader;
  using Weights = WeightReader;
  static constexpr bool kFp16 = kWidensToFp16;
  // Whether the sums of each step take the `scale` that both readers loaded with it.
  static constexpr bool kScalesSums = false;
  // Whether a warp takes weights 32 rows apart, whose scales the 128x4 layout keeps together.
  static constexpr bool kStridedRows = false;
  // The sums are this many times too small.
  static constexpr float kGain = 1.0f;
};

template <bool kOnlyE4m3, bool kGroupwise>
struct Fp8Route
    : BasicRoute<Fp8Row<kOnlyE4m3, kGroupwise>, RowPair<Fp8Row<kOnlyE4m3, kGroupwise>>, true> {
  static constexpr bool kScalesSums = kGroupwise;
};

template <class Element>
struct BlockScaledRoute
    : BasicRoute<BlockScaledRow<Element>, RowPair<BlockScaledRow<Element>>, Element::kFp16> {
  static constexpr bool kStridedRows = true;
  static constexpr float kGain = Element::kGain * Element::kGain;
};

struct PackedRoute : BasicRoute<Bf16Row, PackedRows, PackedNvfp4::kFp16> {
  static constexpr float kGain = PackedNvfp4::kGain;
};

}  // namespace flashinfer::gemm::portable
