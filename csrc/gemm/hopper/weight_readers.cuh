// How the weights that pass through registers get there from a stage, and become MMA fragments.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

// A reader's `load` takes a thread's share of the `index`th 64 of K in a stage.

template <Format kFormat, int kTokens>
class PackedWeights {
  using Scales = typename WeightWidening<kFormat>::Scales;

 public:
  struct Raw {
    uint4 values;
    Scales scales;
  };

  __device__ PackedWeights(const Params& params, WarpPosition warp) {
    const int tile = warp.slice * (kStage.k / kPackedTileColumns), lane = threadIdx.x % 32;
    values_ = params.stage.weights_offset + tile * kPackedTileValueBytes + lane * 16;
    scales_ = params.stage.packed_scales_offset(params.plan.weights()) + tile * kScaleBytes +
              lane / 4 * sizeof(Scales);
    // Or the compiler would work them out again in every step.
    asm("" : "+r"(values_), "+r"(scales_));
  }

  __device__ void move_to(TileIndex) {}

  __device__ Raw load(uint32_t stage, int, int index) const {
    return {shared_at<uint4>(stage + values_ + index * kPackedTileValueBytes),
            shared_at<Scales>(stage + scales_ + index * kScaleBytes)};
  }

  static __device__ void widen(const Raw& raw, uint32_t (&fragments)[4][4]) {
    WeightWidening<kFormat>::widen(raw.values, raw.scales, fragments);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static constexpr int kScaleBytes = packed_tile_scale_bytes(weights_of(kFormat));

  uint32_t values_, scales_;
};

// Rows of FP8, for tokens that keep K's natural order. A register of a fragment then comes from two
// bytes. Sixteen of those would take too much room ahead of time, so `widen` fetches them.
template <Format kFormat, int kTokens>
class Fp8Weights {
  static_assert(weights_of(kFormat).bits == 8 && tokens_of(kFormat).bits == 16,
                "weights without byte scales must be FP8, with 16-bit tokens");

 public:
  struct Raw {
    uint32_t stage, offset;
  };

  __device__ Fp8Weights(const Params& params, WarpPosition warp)
      : values_(params.stage.weights_offset +
                swizzled<kRowBytes>(warp.upper_weight(), threadIdx.x % 4 * 2)) {}

  __device__ void move_to(TileIndex) {}

  __device__ Raw load(uint32_t stage, int, int index) const {
    return {stage, values_ ^ index * 64};
  }

  static __device__ void widen(const Raw& raw, uint32_t (&fragments)[4][4]) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint32_t upper = raw.stage + (raw.offset ^ i / 4 * 16);
      const uint16_t pair = shared_at<uint16_t>(upper + i % 2 * 8 * kRowBytes + i % 4 / 2 * 8);
      fragments[i / 4][i % 4] = widen_e4m3_pair<WeightWidening<kFormat>::kFp16>(pair, 0);
    }
  }

 private:
  static constexpr int kRowBytes = stage_layout(kFormat, kTokens).weight_row_bytes;

  uint32_t values_;
};

// Rows with swizzled scales. A thread has a unit from each of two rows.
template <Format kFormat, int kTokens>
class BlockScaledWeights {
  using Element = WeightWidening<kFormat>;
  static_assert(tokens_of(kFormat).has_swizzled_scales(),
                "the tokens must be widened too, which leaves K in the same order");

 public:
  struct Raw {
    Unit<Element> units[2];
    uint32_t scales[2];
  };

  __device__ BlockScaledWeights(const Params& params, WarpPosition warp)
      : params_(params),
        upper_weight_(warp.upper_weight()),
        values_(params.stage.weights_offset +
                swizzled<kRowBytes>(upper_weight_, threadIdx.x % 4 * kUnitBytes)),
        limit_(params.problem.k - threadIdx.x % 4 * 16) {}

  __device__ void move_to(TileIndex first) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = params_.stage.scale_tiles_offset +
                   place_in_scale_tile(params_.problem, first.n + upper_weight_ + 8 * i) +
                   threadIdx.x % 4 * 16 / Element::kBlock;
    }
  }

  __device__ Raw load(uint32_t stage, int step, int chunk) const {
    // With blocks of 32, two chunks share a scale tile, even if they are in different stages.
    const int half = (kStage.chunks == 1 ? step : chunk) % 2;
    const int scale =
        Element::kBlock == 16 ? chunk * kScaleTileBytes : chunk / 2 * kScaleTileBytes + 2 * half;
    const bool within_k = step * kStage.k + chunk * 64 < limit_;
    const uint32_t values = stage + (values_ ^ chunk * 4 * kUnitBytes);
    Raw raw;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      raw.units[i] = shared_at<Unit<Element>>(values + i * 8 * kRowBytes);
      raw.scales[i] = shared_at<uint8_t>(stage + scales_[i] + scale) & (within_k ? 0xFF : 0);
    }
    return raw;
  }

  static __device__ void widen(const Raw& raw, uint32_t (&fragments)[4][4]) {
    uint32_t upper[8], lower[8];
    bool done = false;
    if constexpr (Element::kHasShortcut) {
      const bool first = Element::try_to_widen(raw.units[0].words, raw.scales[0], upper);
      const bool second = Element::try_to_widen(raw.units[1].words, raw.scales[1], lower);
      done = !rarely(__any_sync(~0u, !(first & second)));
    }
    if (!done) {
      Element::widen(raw.units[0].words, raw.scales[0], upper);
      Element::widen(raw.units[1].words, raw.scales[1], lower);
    }
    rows_to_fragments(upper, lower, fragments);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static constexpr int kUnitBytes = sizeof(Unit<Element>);
  static constexpr int kRowBytes = kStage.weight_row_bytes;

  const Params& params_;
  int upper_weight_;
  uint32_t values_, scales_[2];
  int limit_;
};

template <Format kFormat, int kTokens>
using WeightReader = std::conditional_t<
    weights_of(kFormat).packing == Packing::kTiles, PackedWeights<kFormat, kTokens>,
    std::conditional_t<weights_of(kFormat).has_swizzled_scales(),
                       BlockScaledWeights<kFormat, kTokens>, Fp8Weights<kFormat, kTokens>>>;

}  // namespace flashinfer::gemm::hopper
