// The multiplier for weights that pass through registers, where they are widened to 16 bits, and
// its readers for each format.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"
#include "csrc/gemm/mma.cuh"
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

// One slab is widened while the tensor cores work on the one before.
template <class Weights, int kTokens>
class WideningMultiplier : public BasicMultiplier<Weights::kFormat, kTokens> {
 public:
  using Element = typename Weights::Element;
  static constexpr StageLayout kStage = stage_layout(Weights::kFormat, kTokens);
  // Two sets of fragments alternate only if the loop's body has an even number of slabs.
  static constexpr int kUnroll = kStage.slabs == 1 ? 2 : 1;

  __device__ WideningMultiplier(const Params& params, Seat seat) : weights_(params, seat) {}

  __device__ __forceinline__ void move_to(TileIndex first) { weights_.move_to(first); }

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan&, Steps, Reader& reader,
                                           const SharedAlpha& alpha, Sums<kTokens>& sums,
                                           Loop loop) {
    float chains[kChains][kTokens / 2] = {};
    pin<kTokens / 2>(chains[0]);
    loop([&](int step) { accumulate(reader, step, chains); });
    if constexpr (kLags) {
      wgmma_wait<0>();
      reader.catch_up();
    }
    pin<kTokens / 2>(chains[0]);
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) {
      sums[i] = (kByWarp ? chains[0][i] + chains[kChains - 1][i] : chains[0][i]) *
                alpha.times(Weights::kGain);
    }
  }

 private:
  // For 8 tokens, mma.sync leaves a warp more time to widen than wgmma does. Two sets of sums take
  // turns, so that no product waits for the one before.
  static constexpr bool kByWarp = kTokens == 8;
  static constexpr int kChains = kByWarp ? 2 : 1;
  // The fragments can go on alternating from one stage to the next. That holds a stage for longer,
  // which the smallest tiles, with their few large stages, cannot afford.
  static constexpr bool kLags = kStage.slabs <= 2;

  __device__ __forceinline__ void accumulate(Reader& reader, int step,
                                             float (&chains)[kChains][kTokens / 2]) {
    const uint32_t stage = reader.acquire();
    typename Weights::Raw raw[kStage.slabs];
    raw[0] = weights_.load(stage, step, 0);
#pragma unroll
    for (int slab = 0; slab < kStage.slabs; ++slab) {
      const bool last = slab + 1 == kStage.slabs;
      if (!last) raw[slab + 1] = weights_.load(stage, step, slab + 1);
      uint32_t fragments[4][4];
      Weights::widen(raw[slab], fragments);
      if constexpr (kByWarp) {
        multiply_by_warp(fragments, stage + slab * kStage.slab_bytes, chains);
      } else {
        multiply_by_warpgroup(fragments,
                              tile_descriptor(stage) + descriptor_offset(slab * kStage.slab_bytes),
                              chains[0]);
        kLags || !last ? wgmma_wait<1>() : wgmma_wait<0>();
        if (kLags && slab == 0) reader.release_previous();
      }
    }
    if (releases_by_lane(Weights::kFormat, kTokens)) reader.release_lane();
    if (!kLags) reader.release();
  }

  static __device__ __forceinline__ void multiply_by_warpgroup(uint32_t (&fragments)[4][4],
                                                               uint64_t tokens, float* sums) {
#pragma unroll
    for (auto& fragment : fragments) pin(fragment);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Wgmma<kTokens>::template widened<Element::kFp16>(sums, fragments[i],
                                                       tokens + i * kDescriptorStep);
    }
    wgmma_commit();
  }

  static __device__ __forceinline__ void multiply_by_warp(const uint32_t (&fragments)[4][4],
                                                          uint32_t slab,
                                                          float (&chains)[kChains][kTokens / 2]) {
    const uint32_t mine = swizzled<128>(threadIdx.x % 8, threadIdx.x % 32 / 8 * 16);
    uint32_t tokens[8];
    load_matrices(slab + mine, tokens);
    load_matrices(slab + (mine ^ 64), tokens + 4);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      mma<Element::kFp16>(chains[i % kChains], fragments[i], tokens + 2 * i);
  }

  Weights weights_;
};

template <Format kFormat, class Element, int kTokens>
using BlockScaledMultiplier =
    WideningMultiplier<BlockScaledWeights<kFormat, Element, kTokens>, kTokens>;

}  // namespace flashinfer::gemm::hopper
