// How the weights that pass through registers get there from a stage, and become MMA fragments.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

// Where in a stage some weights and their scales start, and which 16 of them a warp has.
struct WeightPlace {
  __device__ int upper_weight() const { return WarpPosition(slice, 1).upper_weight(); }

  uint32_t values, scales;
  int slice;
};

template <Format kFormat>
__device__ __forceinline__ WeightPlace place_of_weights(const Params& params, WarpPosition warp) {
  const StageLayout& stage = params.stage;
  const int scales = weights_of(kFormat).packing == Packing::kTiles
                         ? stage.packed_scales_offset(params.plan.weights())
                         : stage.scale_tiles_offset;
  return {uint32_t(stage.weights_offset), uint32_t(scales), warp.slice};
}

// A reader's `load` takes a thread's share of the `index`th 64 of the kK that a stage has.

template <Format kFormat, int kK>
class PackedWeights {
  using Scales = typename WeightWidening<kFormat>::Scales;

 public:
  struct Raw {
    uint4 values;
    Scales scales;
  };

  __device__ PackedWeights(const Problem&, WeightPlace place) {
    const int tile = place.slice * (kK / kPackedTileColumns), lane = threadIdx.x % 32;
    values_ = place.values + tile * kPackedTileValueBytes + lane * 16;
    scales_ = place.scales + tile * kScaleBytes + lane / 4 * sizeof(Scales);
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
  static constexpr int kScaleBytes = packed_tile_scale_bytes(weights_of(kFormat));

  uint32_t values_, scales_;
};

// Rows of FP8, for tokens that keep K's natural order. A register of a fragment then comes from two
// bytes. Sixteen of those would take too much room ahead of time, so `widen` fetches them.
template <Format kFormat, int kK>
class Fp8Weights {
  static_assert(weights_of(kFormat).bits == 8 && tokens_of(kFormat).bits == 16,
                "weights without byte scales must be FP8, with 16-bit tokens");

 public:
  struct Raw {
    uint32_t stage, offset;
  };

  __device__ Fp8Weights(const Problem&, WeightPlace place)
      : values_(place.values + swizzled<kRowBytes>(place.upper_weight(), threadIdx.x % 4 * 2)) {}

  __device__ void move_to(TileIndex) {}

  __device__ Raw load(uint32_t stage, int, int index) const {
    return {stage, values_ ^ index * 64};
  }

  static __device__ void widen_one(const Raw& raw, int index, uint32_t (&fragment)[4]) {
    const uint32_t upper = raw.stage + (raw.offset ^ index * 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint16_t pair = shared_at<uint16_t>(upper + i % 2 * 8 * kRowBytes + i / 2 * 8);
      fragment[i] = widen_e4m3_pair<WeightWidening<kFormat>::kFp16>(pair, 0);
    }
  }

  static __device__ void widen(const Raw& raw, uint32_t (&fragments)[4][4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) widen_one(raw, i, fragments[i]);
  }

 private:
  static constexpr int kRowBytes = kK;

  uint32_t values_;
};

// Rows with swizzled scales. A thread has a unit from each of two rows.
template <Format kFormat, int kK>
class BlockScaledWeights {
  using Element = WeightWidening<kFormat>;
  static_assert(tokens_of(kFormat).has_swizzled_scales(),
                "the tokens must be widened too, which leaves K in the same order");

 public:
  struct Raw {
    Unit<Element> units[2];
    uint32_t scales[2];
  };

  __device__ BlockScaledWeights(const Problem& p, WeightPlace place)
      : p_(p),
        upper_weight_(place.upper_weight()),
        scale_tiles_(place.scales),
        values_(place.values + swizzled<kRowBytes>(upper_weight_, threadIdx.x % 4 * kUnitBytes)),
        limit_(p.k - threadIdx.x % 4 * 16) {
    asm("" : "+r"(values_), "+r"(limit_));
  }

  __device__ void move_to(TileIndex first) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = scale_tiles_ + place_in_scale_tile(p_, first.n + upper_weight_ + 8 * i) +
                   threadIdx.x % 4 * 16 / Element::kBlock;
    }
  }

  __device__ Raw load(uint32_t stage, int step, int chunk) const {
    // With blocks of 32, two chunks share a scale tile, even if they are in different stages.
    const int half = (kK == 64 ? step : chunk) % 2;
    const int scale =
        Element::kBlock == 16 ? chunk * kScaleTileBytes : chunk / 2 * kScaleTileBytes + 2 * half;
    const bool within_k = step * kK + chunk * 64 < limit_;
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
  static constexpr int kUnitBytes = sizeof(Unit<Element>);
  static constexpr int kRowBytes = weights_of(kFormat).bytes(kK);

  const Problem& p_;
  int upper_weight_;
  uint32_t scale_tiles_, values_, scales_[2];
  int limit_;
};

template <Format kFormat, int kK>
using WeightReader = std::conditional_t<
    weights_of(kFormat).packing == Packing::kTiles, PackedWeights<kFormat, kK>,
    std::conditional_t<weights_of(kFormat).has_swizzled_scales(), BlockScaledWeights<kFormat, kK>,
                       Fp8Weights<kFormat, kK>>>;

}  // namespace flashinfer::gemm::hopper
