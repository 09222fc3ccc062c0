// The multiplier for weights that pass through registers, where they are widened to 16 bits, and
// its readers for each format.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"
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

  __device__ PackedWeights(const Params& params, Seat seat, int) {
    const int tile = seat.slice * kStage.slabs, lane = threadIdx.x % 32;
    values_ = kStage.weights_offset + tile * kPackedTileValueBytes + lane * 16;
    scales_ = stage_layout(kFormat, kTokens).packed_scales_offset(params.plan.weights()) +
              tile * kPackedTileScaleBytes + lane / 4 * 8;
  }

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

  __device__ BlockScaledWeights(const Params& params, Seat seat, int first_weight)
      : limit_(params.problem.k - threadIdx.x % 4 * 16) {
    values_ = swizzled<kRowBytes>(seat.upper_weight(), threadIdx.x % 4 * kUnitBytes);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = kStage.atoms_offset +
                   place_in_atom(params.problem, first_weight + seat.upper_weight() + 8 * i) +
                   threadIdx.x % 4 * 16 / Element::kBlock;
    }
  }

  __device__ Raw load(uint32_t stage, int step, int slab) const {
    // With blocks of 32, two slabs share an atom of scales, even if they are in different stages.
    const int half = (kStage.slabs == 1 ? step : slab) % 2;
    const int scale =
        Element::kBlock == 16 ? slab * kScaleAtomBytes : slab / 2 * kScaleAtomBytes + 2 * half;
    const bool within_k = step * kStage.k + slab * 64 < limit_;
    const uint32_t values = stage + kStage.weights_offset + (values_ ^ slab * 4 * kUnitBytes);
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
    Element::widen(raw.units[0].words, raw.scales[0], upper);
    Element::widen(raw.units[1].words, raw.scales[1], lower);
    rows_to_fragments(upper, lower, fragments);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static constexpr int kUnitBytes = sizeof(Unit<Element>);
  static constexpr int kRowBytes = kStage.weight_row_bytes;

  uint32_t values_, scales_[2];
  int limit_;
};

// One slab is widened while the tensor cores work on the one before.
template <class Weights, int kTokens>
class WideningMultiplier : public BasicMultiplier<Weights::kFormat, kTokens> {
 public:
  using Element = typename Weights::Element;
  static constexpr float kGain = Weights::kGain;
  static constexpr StageLayout kStage = stage_layout(Weights::kFormat, kTokens);
  // Two sets of fragments can go on alternating from one stage to the next. That holds a stage for
  // longer, which the smallest tile, with its few large stages, cannot afford.
  static constexpr bool kLags = kStage.slabs <= 2;

  __device__ WideningMultiplier(const Params& params, Seat seat, int first_weight)
      : weights_(params, seat, first_weight) {}

  __device__ __forceinline__ void accumulate(int, Reader& reader, int step,
                                             float (&sums)[kTokens / 2]) {
    const uint32_t stage = reader.acquire();
    typename Weights::Raw raw[kStage.slabs];
    raw[0] = weights_.load(stage, step, 0);
#pragma unroll
    for (int slab = 0; slab < kStage.slabs; ++slab) {
      if (slab + 1 < kStage.slabs) raw[slab + 1] = weights_.load(stage, step, slab + 1);
      uint32_t fragments[4][4];
      Weights::widen(raw[slab], fragments);
      const uint64_t tokens = tile_descriptor(stage) + descriptor_offset(slab * kStage.slab_bytes);
      pin(fragments);
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        Wgmma<kTokens>::template widened<Element::kFp16>(sums, fragments[i],
                                                         tokens + i * kDescriptorStep);
      }
      wgmma_commit();
      if (kLags || slab + 1 < kStage.slabs) {
        wgmma_wait<1>();
      } else {
        wgmma_wait<0>();
      }
      if (kLags && slab == 0) reader.release_previous();
    }
    if (!kLags) reader.release();
  }

 private:
  Weights weights_;
};

template <Format kFormat, class Element, int kTokens>
using BlockScaledMultiplier =
    WideningMultiplier<BlockScaledWeights<kFormat, Element, kTokens>, kTokens>;

}  // namespace flashinfer::gemm::hopper
