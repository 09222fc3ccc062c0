// Multipliers (see gemm.cuh) whose operands both go from shared memory to the FP8 tensor cores.
// Those add with fewer bits than a float has, so no more than 128 of K is summed there before it is
// added to the rest in full precision.
#pragma once

#include <cstdint>

#include "csrc/common/formats.cuh"
#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

// Where a scale lies among the floats of a stage, so that a thread finds its own side by side.
__device__ __forceinline__ int token_scale_slot(int token) {
  return token / 16 * 16 + token % 8 / 2 * 4 + token % 16 / 8 * 2 + token % 2;
}

__device__ __forceinline__ int weight_scale_slot(int weight) {
  return weight / 16 * 16 + weight % 8 * 2 + weight % 16 / 8;
}

// The scale that goes with sum i of the eight that a thread has for 16 tokens.
__device__ __forceinline__ float token_scale(const float4& scales, int i) {
  return i < 4 ? (i % 2 ? scales.y : scales.x) : (i % 2 ? scales.w : scales.z);
}

template <bool kE5m2Weights, bool kE5m2Tokens>
struct Fp8Types {};

// Per-tensor and groupwise FP8.
template <Format kFormatValue, int kTokenCount>
class Fp8Multiplier {
 public:
  static constexpr Format kFormat = kFormatValue;
  static constexpr int kTokens = kTokenCount;
  static constexpr float kGain = 1.0f;
  static constexpr bool kLags = false;

  __device__ Fp8Multiplier(const Problem& p, Seat seat, int)
      : weights_(kStage.weights_offset + seat.slice / 4 * 64 * 128),
        e5m2_weights_(p.b.type == Fp8Type::kE5m2),
        e5m2_tokens_(p.a.type == Fp8Type::kE5m2) {}

  template <class Loop>
  __device__ __forceinline__ void specialise(Loop loop) const {
    if (e5m2_weights_) {
      e5m2_tokens_ ? loop(Fp8Types<true, true>()) : loop(Fp8Types<true, false>());
    } else {
      e5m2_tokens_ ? loop(Fp8Types<false, true>()) : loop(Fp8Types<false, false>());
    }
  }

  template <bool kA, bool kB>
  __device__ __forceinline__ void accumulate(Fp8Types<kA, kB>, uint32_t stage, int,
                                             float (&sums)[kTokens / 2], Release release) {
    const uint32_t floats = stage + kStage.floats_offset;
#pragma unroll
    for (int first = 0; first < kTokens; first += kWave) {
      const uint64_t a = tile_descriptor(stage + weights_),
                     b = tile_descriptor(stage + first * 128);
      pin(part_);
      wgmma_begin();
      Wgmma<kWave>::template fp8<kA, kB, false>(part_, a, b);
#pragma unroll
      for (int i = 1; i < 4; ++i) {
        Wgmma<kWave>::template fp8<kA, kB, true>(part_, a + i * kDescriptorStep,
                                                 b + i * kDescriptorStep);
      }
      wgmma_commit();

      float2 of_weights[kWave / kRun];
      float4 of_tokens[kWave / 16];
      if constexpr (kTransposed) {
#pragma unroll
        for (int i = 0; i < kWave / kRun; ++i) {
          of_weights[i] = shared_at<float2>(floats + (first / kRun + i) * 4 * kTileWeights +
                                            threadIdx.x / 4 * 8);
        }
      }
      const auto load_token_scales = [&](int from, int to) {
#pragma unroll
        for (int i = from; i < to; ++i)
          of_tokens[i] = shared_at<float4>(floats + 64 * i + threadIdx.x % 4 * 16);
      };
      if (kTransposed && first + kWave == kTokens) release.floats();
      // There are registers for the scales of 32 tokens while the tensor cores work.
      if constexpr (kTokenScales) load_token_scales(0, min(kWave / 16, 2));
      wgmma_wait<0>();
      pin(part_);
      if constexpr (kTokenScales) load_token_scales(2, kWave / 16);
      if (kTokenScales) release.floats();
      if (first + kWave == kTokens) release.stage();

#pragma unroll
      for (int i = 0; i < kWave / 2; ++i) {
        float scale = 1.0f;
        if constexpr (kTransposed)
          scale = i & 2 ? of_weights[2 * i / kRun].y : of_weights[2 * i / kRun].x;
        if constexpr (kTokenScales) scale = token_scale(of_tokens[i / 8], i % 8);
        sums[first / 2 + i] = fmaf(part_[i], scale, sums[first / 2 + i]);
      }
    }
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static constexpr bool kTransposed = transposes(kFormat, kTokens);
  static constexpr bool kTokenScales = kFormat == Format::kFp8Groupwise && !kTransposed;
  static constexpr int kRun = kTransposed ? uniform_scale_run(kTokens) : 16;
  // The registers do not hold two sets of sums for 256 tokens, so those take two waves.
  static constexpr int kWave = kTokens == 256 ? 128 : kTokens;

  uint32_t weights_;
  bool e5m2_weights_, e5m2_tokens_;
  float part_[kWave / 2];
};

// MXFP8 for 16 tokens. One wgmma covers exactly one block, and its sums take both scales.
class Mxfp8Multiplier {
 public:
  static constexpr Format kFormat = Format::kMxfp8;
  static constexpr int kTokens = 16;
  static constexpr float kGain = 1.0f;
  static constexpr bool kLags = false;

  __device__ Mxfp8Multiplier(const Problem& p, Seat seat, int first_weight)
      : weights_(kStage.weights_offset + seat.slice / 4 * 64 * 128),
        scales_{kStage.atoms_offset + place_in_atom(p, first_weight + seat.upper_weight()),
                kStage.atoms_offset + place_in_atom(p, first_weight + seat.upper_weight() + 8)},
        blocks_(p.k / 32) {}

  template <class Loop>
  __device__ __forceinline__ void specialise(Loop loop) const {
    loop(0);
  }

  __device__ __forceinline__ void accumulate(int, uint32_t stage, int step, float (&sums)[8],
                                             Release release) {
    const uint64_t a = tile_descriptor(stage + weights_), b = tile_descriptor(stage);
#pragma unroll
    for (auto& part : parts_) pin(part);
    wgmma_begin();
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      Wgmma<16>::fp8<false, false, false>(parts_[block], a + block * kDescriptorStep,
                                          b + block * kDescriptorStep);
    }
    wgmma_commit();

    const uint32_t within_k = ~0u >> 8 * max(4 * step + 4 - blocks_, 0);
    const uint32_t of_weights[2] = {shared_at<uint32_t>(stage + scales_[0]) & within_k,
                                    shared_at<uint32_t>(stage + scales_[1]) & within_k};
    float4 of_tokens[4];
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      of_tokens[block] =
          shared_at<float4>(stage + kStage.floats_offset + 64 * block + threadIdx.x % 4 * 16);
    }
    release.floats();
    wgmma_wait<0>();
    release.stage();

#pragma unroll
    for (int block = 0; block < 4; ++block) {
      pin(parts_[block]);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float of_weight = ue8m0_to_float(of_weights[i / 2 % 2] >> 8 * block);
        sums[i] = fmaf(parts_[block][i] * token_scale(of_tokens[block], i), of_weight, sums[i]);
      }
    }
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);

  uint32_t weights_, scales_[2];
  int blocks_;
  float parts_[4][8];
};

}  // namespace flashinfer::gemm::hopper
