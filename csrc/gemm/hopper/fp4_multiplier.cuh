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

 public:
  // Two sets of fragments alternate.
  static constexpr int kUnroll = is_narrow(kFormat, kTokens) ? 1 : 2;

  __device__ Fp4Multiplier(const Params& params, WarpPosition warp)
      : weights_(params.problem, place_of_weights<kFormat>(params, warp)) {}

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan& plan, Steps steps, Reader& reader,
                                           const TensorScale& scale, float (&sums)[kTokens / 2],
                                           Loop loop) {
#pragma unroll
    for (float& sum : sums) sum = 0.0f;
    Fragments next;
    if (kWidensEarly && steps.first < steps.end) {
      reader.wait();
      widen(reader.next_stage(), 0, next);
    }
    loop([&](int step) { accumulate(reader, step + plan.turns < steps.end, next, sums); });
#pragma unroll
    for (float& sum : sums) sum *= scale.times(kGainOfSums<kFormat>);
  }

 private:
  static constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  // One warpgroup's additions and widening would not fit in the time of the other's wgmma. So a
  // warp widens its next stage while its own wgmma runs, unless memory is the limit.
  static constexpr bool kWidensEarly = !is_narrow(kFormat, kTokens);

  struct Fragments {
    __device__ __forceinline__ void fence() {
#pragma unroll
      for (int i = 0; i < 4; ++i) fence_registers(of_tile[i / 2][i % 2]);
    }

    uint32_t of_tile[2][2][4];
  };

  __device__ __forceinline__ void widen(uint32_t stage, int chunk, Fragments& to) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto raw = weights_.load(stage, 0, 2 * chunk + i);
      WeightWidening<kFormat>::to_e4m3(raw.values, raw.scales, to.of_tile[i]);
    }
  }

  __device__ __forceinline__ void accumulate(Reader& reader, bool goes_on, Fragments& next,
                                             float (&sums)[kTokens / 2]) {
    const uint32_t stage = kWidensEarly ? reader.take() : reader.acquire();
    if (!kWidensEarly) widen(stage, 0, next);
#pragma unroll
    for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
      const bool last = chunk + 1 == kStage.chunks;
      const uint64_t tokens =
          tile_descriptor(stage) + descriptor_offset(chunk * kStage.chunk_bytes);
      Fragments current = next;
      float part[kTokens / 2];
      leave_undefined<kTokens / 2>(part);
      current.fence();
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        Wgmma<kTokens>::template widened<MmaType::kFp8>(part, current.of_tile[i / 2][i % 2],
                                                        tokens + i * kDescriptorStep, i > 0);
      }
      wgmma_commit();

      if (!last) {
        widen(stage, chunk + 1, next);
      } else if (!kWidensEarly) {
        reader.look_ahead();
      } else {
        // If `next` could keep its value, the assembler would give it the registers of `current`,
        // which wgmma is still reading. So after the last step the same stage is widened again.
        if (goes_on) reader.wait();
        widen(goes_on ? reader.next_stage() : stage, 0, next);
      }
      wgmma_wait<0>();
      current.fence();
      fence_registers<kTokens / 2>(part);
      if (last) reader.release();
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i) sums[i] += part[i];
    }
  }

  PackedWeights<kFormat, kStage.k> weights_;
};

}  // namespace flashinfer::gemm::hopper
