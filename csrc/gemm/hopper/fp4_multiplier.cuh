// The multiplier for 4-bit weights that become FP8 in registers. As in fp8_multiplier.cuh, no more
// than one chunk of 128 is summed in the tensor cores.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/weight_readers.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

template <Format kFormat, int kTokens>
class Fp4Multiplier : public BasicMultiplier<kFormat, kTokens> {
  static_assert(weights_of(kFormat).packing == Packing::kTiles && tokens_of(kFormat).block == 1,
                "the weights must be packed for FP8 tokens that have no block scales");

  using Weights = PackedWeights<kFormat, stage_layout(kFormat, kTokens).k>;

 public:
  __device__ Fp4Multiplier(const Params& params, WarpPosition warp)
      : weights_(params.problem, place_of_weights<kFormat>(params, warp)) {}

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan& plan, Steps steps, Reader& reader,
                                           const TensorScale& scale, float (&sums)[kTokens / 2],
                                           Loop loop) {
#pragma unroll
    for (float& sum : sums) sum = 0.0f;
    Chunk raw;
    if (kWaitsEarly && steps.first < steps.end) {
      reader.wait();
      load<0, kEarlyTiles>(reader.next_stage(), 0, raw);
    }
    loop([&](int step) { accumulate(reader, step + plan.turns < steps.end, raw, sums); });
#pragma unroll
    for (float& sum : sums) sum *= scale.times(kGainOfSums<kFormat>);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  // Both are as in fp8_multiplier.cuh.
  static constexpr bool kWaitsEarly = !is_narrow(kFormat, kTokens);
  static constexpr int kWave = kTokens > 192 ? kTokens / 2 : kTokens;
  // How many of a step's two packed tiles are read during the step before. The widest has registers
  // for only one.
  static constexpr int kEarlyTiles = !kWaitsEarly ? 0 : kWave < kTokens ? 1 : 2;

  struct Chunk {
    typename Weights::Raw tiles[2];
  };

  template <int kFirst, int kEnd>
  __device__ __forceinline__ void load(uint32_t stage, int chunk, Chunk& raw) const {
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) raw.tiles[i] = weights_.load(stage, 0, 2 * chunk + i);
  }

  __device__ __forceinline__ void accumulate(Reader& reader, bool goes_on, Chunk& raw,
                                             float (&sums)[kTokens / 2]) {
    const uint32_t stage = kWaitsEarly ? reader.take() : reader.acquire();
    load<kEarlyTiles, 2>(stage, 0, raw);
#pragma unroll
    for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
      uint32_t fragments[2][2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i)
        WeightWidening<kFormat>::to_e4m3(raw.tiles[i].values, raw.tiles[i].scales, fragments[i]);
#pragma unroll
      for (int first = 0; first < kTokens; first += kWave) {
        const bool last_wave = first + kWave == kTokens;
        const bool last = last_wave && chunk + 1 == kStage.chunks;
        const uint64_t tokens =
            tile_descriptor(stage) + descriptor_offset(chunk * kStage.chunk_bytes + first * 128);
        float part[kWave / 2];
        leave_undefined<kWave / 2>(part);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          // The first wgmma need not wait for the other fragments.
          if (first == 0) fence_registers(fragments[i / 2][i % 2]);
          if (first == 0 || i == 0) wgmma_begin();
          Wgmma<kWave>::template widened<MmaType::kFp8>(part, fragments[i / 2][i % 2],
                                                        tokens + i * kDescriptorStep, i > 0);
        }
        wgmma_commit();

        if (last && kWaitsEarly) {
          if (goes_on) reader.wait();
          load<0, kEarlyTiles>(goes_on ? reader.next_stage() : stage, 0, raw);
        } else if (last) {
          reader.look_ahead();
        } else if (last_wave) {
          load<0, 2>(stage, chunk + 1, raw);
        }
        wgmma_wait<0>();
        fence_registers<kWave / 2>(part);
        if (last) reader.release();
#pragma unroll
        for (int i = 0; i < kWave / 2; ++i) sums[first / 2 + i] += part[i];
        fence_registers<kWave / 2>(sums + first / 2);
      }
    }
  }

  Weights weights_;
};

}  // namespace flashinfer::gemm::hopper
