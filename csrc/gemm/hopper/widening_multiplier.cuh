// The multiplier for weights that pass through registers, where they are widened to 16 bits.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/weight_readers.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"
#include "csrc/gemm/mma.cuh"

namespace flashinfer::gemm::hopper {

// One chunk is widened while the tensor cores work on the one before.
template <Format kFormat, int kTokens>
class WideningMultiplier : public BasicMultiplier<kFormat, kTokens> {
  using Element = WeightWidening<kFormat>;
  using Weights = WeightReader<kFormat, stage_layout(kFormat, kTokens).k>;

 public:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  // Two sets of fragments alternate only if the loop's body has an even number of chunks.
  static constexpr int kUnroll = kStage.chunks == 1 ? 2 : 1;

  __device__ WideningMultiplier(const Params& params, WarpPosition warp)
      : weights_(params.problem, place_of_weights<kFormat>(params, warp)), scales_(params, warp) {}

  __device__ __forceinline__ void move_to(TileIndex first) {
    weights_.move_to(first);
    if constexpr (kScalesSums) scales_.move_to(first);
  }

  __device__ __forceinline__ void start_loads(int first_step) {
    if constexpr (kScalesSums) scales_.start(first_step);
  }

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan&, Steps, Reader& reader,
                                           const TensorScale& scale, float (&sums)[kTokens / 2],
                                           Loop loop) {
    if constexpr (kScalesSums) {
#pragma unroll
      for (float& sum : sums) sum = 0.0f;
      loop([&](int step) {
        Chains part = {};
        if (!kByWarp) leave_undefined<kTokens / 2>(part.sums[0]);
        accumulate(reader, step, part);
        fence_registers<kTokens / 2>(part.sums[0]);
#pragma unroll
        for (int i = 0; i < kTokens / 2; ++i) sums[i] = fmaf(part[i], scales_.of_sum(i), sums[i]);
        scales_.leave(step);
      });
    } else {
      Chains chains = {};
      fence_registers<kTokens / 2>(chains.sums[0]);
      loop([&](int step) { accumulate(reader, step, chains); });
      if constexpr (kLags) {
        wgmma_wait<0>();
        reader.catch_up();
      }
      fence_registers<kTokens / 2>(chains.sums[0]);
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) sums[i] = chains[i];
    }
#pragma unroll
    for (float& sum : sums) sum *= scale.times(kGainOfSums<kFormat>);
  }

 private:
  static constexpr bool kScalesSums = scales_widened_sums(kFormat);
  static_assert(!kScalesSums || kStage.k == Element::kBlock, "a step must have one scale");
  // For 8 tokens, mma.sync leaves a warp more time to widen than wgmma does. Two sets of sums take
  // turns, so that no product waits for the one before.
  static constexpr bool kByWarp = kTokens == 8;
  static constexpr int kChains = kByWarp ? 2 : 1;
  // The fragments can go on alternating from one stage to the next. That holds a stage for longer,
  // which the smallest tiles, with their few large stages, cannot afford.
  static constexpr bool kLags = kTokens > 16 && !kScalesSums;
  // With no wgmma left running from the step before, each starts as soon as it has its fragment.
  static constexpr bool kOneByOne = kScalesSums;

  struct Chains {
    __device__ float operator[](int i) const {
      return kByWarp ? sums[0][i] + sums[kChains - 1][i] : sums[0][i];
    }

    float sums[kChains][kTokens / 2];
  };

  __device__ __forceinline__ void accumulate(Reader& reader, int step, Chains& chains) {
    const uint32_t stage = reader.acquire();
    typename Weights::Raw raw[kStage.chunks];
    raw[0] = weights_.load(stage, step, 0);
#pragma unroll
    for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
      const bool last = chunk + 1 == kStage.chunks;
      if (!last) raw[chunk + 1] = weights_.load(stage, step, chunk + 1);
      if constexpr (kByWarp) {
        multiply_by_warp(raw[chunk], stage + chunk * kStage.chunk_bytes, chains);
      } else {
        multiply_by_warpgroup(
            raw[chunk], tile_descriptor(stage) + descriptor_offset(chunk * kStage.chunk_bytes),
            chains.sums[0], !kScalesSums || chunk > 0);
        if (kLags || !last) {
          wgmma_wait<1>();
        } else {
          wgmma_wait<0>();
        }
        if (kLags && chunk == 0) reader.release_previous();
      }
    }
    if (releases_by_lane(kFormat, kTokens)) reader.release_lane();
    if (!kLags) reader.release();
  }

  static __device__ __forceinline__ void multiply_by_warpgroup(const typename Weights::Raw& raw,
                                                               uint64_t tokens, float* sums,
                                                               bool add) {
    uint32_t fragments[4][4];
    if constexpr (!kOneByOne) {
      Weights::widen(raw, fragments);
#pragma unroll
      for (auto& fragment : fragments) fence_registers(fragment);
      wgmma_begin();
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kOneByOne) {
        Weights::widen_one(raw, i, fragments[i]);
        fence_registers(fragments[i]);
        wgmma_begin();
      }
      Wgmma<kTokens>::template widened<mma_of(kFormat)>(sums, fragments[i],
                                                        tokens + i * kDescriptorStep, add || i > 0);
    }
    wgmma_commit();
  }

  static __device__ __forceinline__ void multiply_by_warp(const typename Weights::Raw& raw,
                                                          uint32_t chunk, Chains& chains) {
    uint32_t fragments[4][4];
    Weights::widen(raw, fragments);
    const uint32_t mine = swizzled<128>(threadIdx.x % 8, threadIdx.x % 32 / 8 * 16);
    uint32_t tokens[8];
    load_matrices(chunk + mine, tokens);
    load_matrices(chunk + (mine ^ 64), tokens + 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      mma<Element::kFp16>(chains.sums[i % kChains], fragments[i], tokens + 2 * i);
    }
  }

  Weights weights_;
  WeightScales scales_;
};

}  // namespace flashinfer::gemm::hopper
