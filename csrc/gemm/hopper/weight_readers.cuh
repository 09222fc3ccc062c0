// How the weights that pass through registers get there from a stage, and become MMA fragments.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

// Reads a thread's share of one slab of packed weights.
template <int kTokens>
class PackedWeights {
 public:
  static constexpr Format kFormat = Format::kBf16Nvfp4;
  static constexpr float kGain = PackedNvfp4::kGain;
  using Element = PackedNvfp4;

  struct Raw {
    uint4 values;
    uint2 scales;
  };

  __device__ PackedWeights(const Params& params, Seat seat) {
    const int tile = seat.slice * kStage.slabs, lane = threadIdx.x % 32;
    values_ = params.stage.weights_offset + tile * kPackedTileValueBytes + lane * 16;
    scales_ = params.stage.packed_scales_offset(params.plan.weights()) +
              tile * kPackedTileScaleBytes + lane / 4 * 8;
  }

  __device__ void move_to(TileIndex) {}

  __device__ Raw load(uint32_t stage, int, int slab) const {
    return {shared_at<uint4>(stage + values_ + slab * kPackedTileValueBytes),
            shared_at<uint2>(stage + scales_ + slab * kPackedTileScaleBytes)};
  }

  static __device__ void widen(const Raw& raw, uint32_t (&fragments)[4][4]) {
    PackedNvfp4::widen(raw.values, raw.scales, fragments);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);

  uint32_t values_, scales_;
};

// Reads a thread's share of one slab of Nvfp4, Mxfp4 or Mxfp8 weights: a unit from each of two
// rows.
template <Format kFormatValue, class ElementType, int kTokens>
class BlockScaledWeights {
 public:
  using Element = ElementType;
  static constexpr Format kFormat = kFormatValue;
  static constexpr float kGain = Element::kGain * Element::kGain;

  struct Raw {
    Unit<Element> units[2];
    uint32_t scales[2];
  };

  __device__ BlockScaledWeights(const Params& params, Seat seat)
      : params_(params),
        upper_weight_(seat.upper_weight()),
        values_(params.stage.weights_offset +
                swizzled<kRowBytes>(upper_weight_, threadIdx.x % 4 * kUnitBytes)),
        limit_(params.problem.k - threadIdx.x % 4 * 16) {}

  __device__ void move_to(TileIndex first) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = params_.stage.atoms_offset +
                   place_in_atom(params_.problem, first.n + upper_weight_ + 8 * i) +
                   threadIdx.x % 4 * 16 / Element::kBlock;
    }
  }

  __device__ Raw load(uint32_t stage, int step, int slab) const {
    // With blocks of 32, two slabs share an atom of scales, even if they are in different stages.
    const int half = (kStage.slabs == 1 ? step : slab) % 2;
    const int scale =
        Element::kBlock == 16 ? slab * kScaleAtomBytes : slab / 2 * kScaleAtomBytes + 2 * half;
    const bool within_k = step * kStage.k + slab * 64 < limit_;
    const uint32_t values = stage + (values_ ^ slab * 4 * kUnitBytes);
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
    if constexpr (kFormat == Format::kMxfp8) {
      const bool first = Mxfp8::try_to_widen(raw.units[0].words, raw.scales[0], upper);
      const bool second = Mxfp8::try_to_widen(raw.units[1].words, raw.scales[1], lower);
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

}  // namespace flashinfer::gemm::hopper
