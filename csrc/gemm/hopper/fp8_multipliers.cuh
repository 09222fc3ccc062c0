// Multipliers whose operands both go from shared memory to the FP8 tensor cores.
// Those add with fewer bits than a float has, so no more than 128 of K is summed there before it is
// added to the rest in full precision.
#pragma once

#include <cstdint>

#include "csrc/common/formats.cuh"
#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

// Where a scale lies among the floats of a stage, so that a thread finds its own side by side.
__device__ __forceinline__ int token_scale_slot(int token) {
  return token / 16 * 16 + token % 8 / 2 * 4 + token % 16 / 8 * 2 + token % 2;
}

// The scale that goes with sum i of the eight that a thread has for 16 tokens.
__device__ __forceinline__ float token_scale(const float4& scales, int i) {
  return i < 4 ? (i % 2 ? scales.y : scales.x) : (i % 2 ? scales.w : scales.z);
}

template <bool kE5m2Weights, bool kE5m2Tokens>
struct Fp8Types {};

// Per-tensor and groupwise FP8.
template <Format kFormat, int kTokens>
class Fp8Multiplier : public BasicMultiplier<kFormat, kTokens> {
 public:
  __device__ Fp8Multiplier(const Params& params, Seat seat, int)
      : scales_(params, seat),
        weights_(kStage.weights_offset + seat.slice / 4 * 64 * 128),
        e5m2_weights_(params.problem.b.type == Fp8Type::kE5m2),
        e5m2_tokens_(params.problem.a.type == Fp8Type::kE5m2) {}

  __device__ __forceinline__ void move_to(TileIndex first) {
    if constexpr (kGroupwise) scales_.move_to(first);
  }

  __device__ __forceinline__ void start_loads(int first_step) {
    if constexpr (kGroupwise) scales_.load(first_step);
  }

  template <class Loop>
  __device__ __forceinline__ void run(int first_step, Loop loop) {
    if constexpr (kGroupwise) scales_.refill(first_step);
    if (e5m2_weights_) {
      e5m2_tokens_ ? loop(Fp8Types<true, true>()) : loop(Fp8Types<true, false>());
    } else {
      e5m2_tokens_ ? loop(Fp8Types<false, true>()) : loop(Fp8Types<false, false>());
    }
  }

  template <bool kA, bool kB>
  __device__ __forceinline__ void accumulate(Fp8Types<kA, kB>, Reader& reader, int step,
                                             float (&sums)[kTokens / 2]) {
    const uint32_t stage = reader.acquire();
    float products[Scales::kGroups][Scales::kRows];
#pragma unroll
    for (int first = 0; first < kTokens; first += kWave) {
      const uint64_t a = tile_descriptor(stage + weights_),
                     b = tile_descriptor(stage) + descriptor_offset(first * 128);
      pin(part_);
      wgmma_begin();
      Wgmma<kWave>::template fp8<kA, kB, false>(part_, a, b);
#pragma unroll
      for (int i = 1; i < 4; ++i) {
        Wgmma<kWave>::template fp8<kA, kB, true>(part_, a + i * kDescriptorStep,
                                                 b + i * kDescriptorStep);
      }
      wgmma_commit();

      if (first + kWave == kTokens) reader.look_ahead();
      if (kGroupwise && first == 0) {
        scales_.get(products);
        scales_.leave(step);
      }
      wgmma_wait<0>();
      pin(part_);
      if (first + kWave == kTokens) reader.release();

#pragma unroll
      for (int i = 0; i < kWave / 2; ++i) {
        float scale = 1.0f;
        if constexpr (kGroupwise) {
          const int row = Scales::row_of(i);
          scale = scales_.in_second_group(first + 2 * i) ? products[Scales::kGroups - 1][row]
                                                         : products[0][row];
        }
        sums[first / 2 + i] = fmaf(part_[i], scale, sums[first / 2 + i]);
      }
    }
  }

 private:
  using Scales = GroupScales<kTokens>;
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static constexpr bool kGroupwise = kFormat == Format::kFp8Groupwise;
  // The registers do not hold two sets of sums for 256 tokens, so those take two waves.
  static constexpr int kWave = kTokens == 256 ? 128 : kTokens;

  Scales scales_;
  uint32_t weights_;
  bool e5m2_weights_, e5m2_tokens_;
  float part_[kWave / 2];
};

// MXFP8 for 16 tokens. One wgmma covers exactly one block, and its sums take both scales.
class Mxfp8Multiplier : public BasicMultiplier<Format::kMxfp8, 16> {
 public:
  __device__ Mxfp8Multiplier(const Params& params, Seat seat, int first_weight)
      : weights_(kStage.weights_offset + seat.slice / 4 * 64 * 128),
        blocks_(params.problem.k / 32) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = kStage.atoms_offset +
                   place_in_atom(params.problem, first_weight + seat.upper_weight() + 8 * i);
    }
  }

  __device__ __forceinline__ void accumulate(int, Reader& reader, int step, float (&sums)[8]) {
    const uint32_t stage = reader.acquire();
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
    reader.release_floats();
    wgmma_wait<0>();
    reader.release();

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
