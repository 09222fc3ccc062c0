// The multiplier for low tiles, which have packed weights and up to 16 tokens.
//
// A strip is 16 weights, and a warpgroup has three or four. If each warp had its own, some of an
// SM's four schedulers would wait for the others. So each warp takes one chunk of a step, for all
// of its warpgroup's strips. At the end the warps swap sums, so that each has one strip.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/weight_readers.cuh"
#include "csrc/gemm/mma.cuh"

namespace flashinfer::gemm::hopper {

template <Format kFormat, int kTokens>
class StripMultiplier : public BasicMultiplier<kFormat, kTokens> {
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  static_assert(kStage.chunks == 4, "a step must have a chunk for each warp of a warpgroup");
  using Weights = PackedWeights<kFormat, kStage.k>;

 public:
  __device__ StripMultiplier(const Params& params, WarpPosition warp)
      : chunk_(warp.slice % 4),
        has_four_(warp.slice - chunk_ + 4 <= params.plan.strips()),
        weights_(params.problem, place_of_chunk(params, warp)),
        tokens_(chunk_ * kStage.chunk_bytes +
                swizzled<128>(threadIdx.x % 8, threadIdx.x % 32 / 8 * 16)),
        swapped_(start_of_shared() + threadIdx.x / 128 * 4 * kStripBytes + threadIdx.x % 32 * 16) {
    // Or the compiler would work it out again in every step.
    asm("" : "+r"(tokens_));
  }

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan&, Steps, Reader& reader,
                                           const TensorScale& scale, float (&sums)[kTokens / 2],
                                           Loop loop) {
    float parts[4][kTokens / 2] = {};
    has_four_ ? multiply_strips<4>(reader, parts, loop) : multiply_strips<3>(reader, parts, loop);
    swap_sums(parts, sums);
#pragma unroll
    for (float& sum : sums) sum *= scale.times(kGainOfSums<kFormat>);
  }

 private:
  static constexpr int kEights = kTokens / 8;
  // Of the sums that the four warps have for one strip.
  static constexpr int kStripBytes = 4 * kEights * 512;
  static_assert(kConsumerWarps * kStripBytes <= kMinStages * kStage.bytes(48),
                "the swapped sums must fit in the stages");

  // This warp's chunk of the warpgroup's first strip.
  __device__ WeightPlace place_of_chunk(const Params& params, WarpPosition warp) const {
    WeightPlace place = place_of_weights<kFormat>(params, warp);
    place.slice -= chunk_;
    place.values += chunk_ * kPackedTileValueBytes;
    place.scales += chunk_ * packed_tile_scale_bytes(weights_of(kFormat));
    return place;
  }

  // Each number of strips has a loop of its own, in which the work on them overlaps.
  template <int kStrips, class Loop>
  __device__ __forceinline__ void multiply_strips(Reader& reader, float (&parts)[4][kTokens / 2],
                                                  Loop loop) const {
    loop([&](int) {
      const uint32_t stage = reader.acquire();
      uint32_t tokens[kEights][8];
#pragma unroll
      for (int i = 0; i < kEights; ++i) {
        load_matrices(stage + tokens_ + i * 1024, tokens[i]);
        load_matrices(stage + (tokens_ ^ 64) + i * 1024, tokens[i] + 4);
      }
      uint32_t fragments[kStrips][4][4];
#pragma unroll
      for (int i = 0; i < kStrips; ++i)
        Weights::widen(weights_.load(stage, 0, 4 * i), fragments[i]);
      reader.release();
      reader.look_ahead();
#pragma unroll
      for (int i = 0; i < 4 * kStrips * kEights; ++i) {
        const int eight = i % kEights, strip = i / kEights % kStrips, j = i / kEights / kStrips;
        mma<WeightWidening<kFormat>::kFp16>(parts[strip] + 4 * eight, fragments[strip][j],
                                            tokens[eight] + 2 * j);
      }
    });
  }

  __device__ __forceinline__ void swap_sums(const float (&parts)[4][kTokens / 2],
                                            float (&sums)[kTokens / 2]) const {
    const auto at = [&](int strip, int chunk, int eight) -> float4& {
      return shared_at<float4>(swapped_ + strip * kStripBytes + (chunk * kEights + eight) * 512);
    };
    sync_threads(kConsumersBarrier, 32 * kConsumerWarps);  // The stages are free after this.
#pragma unroll
    for (int i = 0; i < 4 * kEights; ++i) {
      const float* four = parts[i / kEights] + i % kEights * 4;
      at(i / kEights, chunk_, i % kEights) = {four[0], four[1], four[2], four[3]};
    }
    sync_threads(kConsumersBarrier, 32 * kConsumerWarps);
#pragma unroll
    for (int i = 0; i < 4 * kEights; ++i) {
      const float4 part = at(chunk_, i / kEights, i % kEights);
      const float four[4] = {part.x, part.y, part.z, part.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float& sum = sums[i % kEights * 4 + j];
        sum = i < kEights ? four[j] : sum + four[j];
      }
    }
  }

  int chunk_;
  bool has_four_;
  Weights weights_;
  uint32_t tokens_, swapped_;
};

}  // namespace flashinfer::gemm::hopper
