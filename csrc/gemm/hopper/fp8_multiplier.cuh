// The multiplier for per-tensor and groupwise FP8, whose operands both go from shared memory to the
// FP8 tensor cores. Those add with fewer bits than a float has, so no more than 128 of K is summed
// there before it is added to the rest in full precision.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/multiplier.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

template <int kWidth>
struct Width {};

// Calls `function(Width<plan.tokens>())`, in the kernel for up to kWidth tokens.
template <Format kFormat, int kWidth, class Function>
__device__ __forceinline__ void with_width(const Plan& plan, Function function) {
  if constexpr (narrower(kFormat, kWidth) > 0) {
    if (plan.tokens < kWidth) return with_width<kFormat, narrower(kFormat, kWidth)>(plan, function);
  }
  function(Width<kWidth>());
}

template <Format kFormat, int kTokens>
class Fp8Multiplier : public BasicMultiplier<kFormat, kTokens> {
  static_assert(traits_of(kFormat).tokens == traits_of(kFormat).weights,
                "both operands must be scaled alike");

 public:
  __device__ Fp8Multiplier(const Params& params, WarpPosition warp)
      : scales_(params, warp),
        weights_(params.stage.weights_offset + warp.slice / 4 * 64 * 128),
        e5m2_weights_(params.problem.b.type == Fp8Type::kE5m2),
        e5m2_tokens_(params.problem.a.type == Fp8Type::kE5m2) {}

  __device__ __forceinline__ void move_to(TileIndex first) {
    if constexpr (kGroupwise) scales_.move_to(first);
  }

  __device__ __forceinline__ void start_loads(int first_step) {
    if constexpr (kGroupwise) scales_.load(first_step);
  }

  template <class Loop>
  __device__ __forceinline__ void multiply(const Plan& plan, Steps steps, Reader& reader,
                                           const TensorScale& scale, float (&sums)[kTokens / 2],
                                           Loop loop) {
#pragma unroll
    for (float& sum : sums) sum = 0.0f;
    if constexpr (kGroupwise) scales_.enter(steps.first);
    const auto run = [&](auto width, auto e5m2_weights, auto e5m2_tokens) {
      if (kWaitsEarly && steps.first < steps.end) reader.wait();
      loop([&](int step) {
        accumulate<decltype(e5m2_weights)::value, decltype(e5m2_tokens)::value>(
            width, reader, step, step + plan.turns < steps.end, sums);
      });
    };
    // E5M2 is rare, and gets only the kernel's full width.
    constexpr Width<kTokens> kFull;
    constexpr std::true_type kE5m2;
    constexpr std::false_type kE4m3;
    if (e5m2_weights_) {
      e5m2_tokens_ ? run(kFull, kE5m2, kE5m2) : run(kFull, kE5m2, kE4m3);
    } else if (e5m2_tokens_) {
      run(kFull, kE4m3, kE5m2);
    } else {
      with_width<kFormat, kTokens>(
          plan, [&](auto width) { run(width, std::false_type(), std::false_type()); });
    }
#pragma unroll
    for (float& sum : sums) sum *= scale.times(1.0f);
  }

 private:
  using Scales = GroupScales<kFormat, kTokens>;
  static constexpr bool kGroupwise = is_groupwise(kFormat);
  // One warpgroup's additions have to fit in the time of the other's wgmma. So a warp waits for its
  // next stage while its own wgmma runs. Where memory is the limit that would hold up a stage, and
  // it only looks.
  static constexpr bool kWaitsEarly = !is_narrow(kFormat, kTokens);

  template <bool kA, bool kB, int kWidth>
  __device__ __forceinline__ void accumulate(Width<kWidth>, Reader& reader, int step, bool goes_on,
                                             float (&sums)[kTokens / 2]) {
    const uint32_t stage = kWaitsEarly ? reader.take() : reader.acquire();
    float products[Scales::kGroups][Scales::kRows];
    // The registers do not hold two sets of sums for more than 192 tokens, so those take two waves.
    constexpr int kWave = kWidth > 192 ? kWidth / 2 : kWidth;
    float part[kWave / 2];
    leave_undefined<kWave / 2>(part);
#pragma unroll
    for (int first = 0; first < kWidth; first += kWave) {
      const bool last = first + kWave == kWidth;
      const uint64_t a = tile_descriptor(stage + weights_),
                     b = tile_descriptor(stage) + descriptor_offset(first * 128);
      fence_registers<kWave / 2>(part);
      wgmma_begin();
      Wgmma<kWave>::template fp8<kA, kB, false>(part, a, b);
#pragma unroll
      for (int i = 1; i < 4; ++i) {
        Wgmma<kWave>::template fp8<kA, kB, true>(part, a + i * kDescriptorStep,
                                                 b + i * kDescriptorStep);
      }
      wgmma_commit();

      if (!kWaitsEarly) reader.look_ahead();
      if (kGroupwise && first == 0) {
        scales_.get(products);
        scales_.leave(step);
      }
      if (kWaitsEarly && last && goes_on) reader.wait();
      wgmma_wait<0>();
      fence_registers<kWave / 2>(part);
      if (last) reader.release();

#pragma unroll
      for (int i = 0; i < kWave / 2; ++i) {
        float scale = 1.0f;
        if constexpr (kGroupwise) {
          const int row = Scales::row_of(i);
          scale = scales_.in_second_group(first + 2 * i) ? products[Scales::kGroups - 1][row]
                                                         : products[0][row];
        }
        sums[first / 2 + i] = fmaf(part[i], scale, sums[first / 2 + i]);
      }
    }
  }

  Scales scales_;
  uint32_t weights_;
  bool e5m2_weights_, e5m2_tokens_;
};

}  // namespace flashinfer::gemm::hopper
