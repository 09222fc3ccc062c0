// The mainloop of one tile, at one width. Its routes to the tensor cores, and its readers of
// weights, are the dense kernel's. A warp takes its two sets of 16 weights in turn.
#pragma once

#include <type_traits>

#include "csrc/gemm/hopper/grouped/rings.cuh"
#include "csrc/gemm/hopper/mxfp8_multiplier.cuh"
#include "csrc/gemm/hopper/weight_readers.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"
#include "csrc/gemm/mma.cuh"

namespace flashinfer::gemm::hopper::grouped {

// For each half, in the order of wgmma.cuh.
template <int kWidth>
using Sums = float[2][kWidth / 2];

template <Format kFormat, Block kBlock>
class Multiplier {
 public:
  __device__ Multiplier(const Params& params, uint32_t shared, int warp)
      : params_(params), stages_(stage_ring(params, shared)), warp_(warp) {}

  // Sets `sums` to the products of this block's steps.
  template <int kWidth>
  __device__ __forceinline__ void multiply(const GroupTile& tile, Sums<kWidth>& sums) {
    Weights weights[2] = {reader(0), reader(1)};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      weights[half].move_to({0, 0, first_weight(params_, tile, half)});
#pragma unroll
      for (float& sum : sums[half]) sum = 0.0f;
      fence_registers<kWidth / 2>(sums[half]);
    }
    const BlockSteps<kBlock> steps(params_);
    if constexpr (mma_of(kFormat) != MmaType::kFp8 && kStage.chunks == 1) {
      add_widened_early<kWidth>(weights, steps.end, sums);
    } else {
#pragma unroll 1
      for (int step = steps.first; step < steps.end; ++step, stages_.advance()) {
        stages_.wait_until_full();
        if constexpr (mma_of(kFormat) == MmaType::kFp8) {
          add_in_fp8<kWidth>(weights, sums);
        } else {
          add_widened<kWidth>(weights, step, sums);
        }
      }
    }
    fence_registers<kWidth / 2>(sums[0]);
    fence_registers<kWidth / 2>(sums[1]);
  }

 private:
  static constexpr Stage kStage = stage_of(kFormat, kBlock);

  // Weights that wgmma takes from the stage itself need no reader.
  struct InPlace {
    __device__ InPlace(const Problem&, WeightPlace) {}
    __device__ void move_to(TileIndex) {}
  };
  using Weights = std::conditional_t<is_all_fp8(kFormat), InPlace, WeightReader<kFormat, kStage.k>>;

  __device__ Weights reader(uint32_t half) const {
    return {params_.problem,
            {half * kStage.half_value_bytes, kStage.scales_offset + half * kStage.half_scale_bytes,
             warp_}};
  }

  static __device__ __forceinline__ void release(Barrier empty) {
    if (!releases_by_lane(kFormat, kBlock)) __syncwarp();
    if (releases_by_lane(kFormat, kBlock) || threadIdx.x % 32 == 0) empty.arrive();
  }

  __device__ uint32_t chunk(int index) const {
    return stages_.stage() + kStage.tokens_offset + index * params_.shared.chunk_bytes;
  }

  __device__ float weight_scale(int half) const {
    return shared_at<float>(stages_.stage() + kStage.weight_floats_offset + 4 * half);
  }

  __device__ __forceinline__ float4 scales_of_products(int half, int block) const {
    if (!is_groupwise(kFormat)) return {1, 1, 1, 1};
    const uint32_t mine =
        stages_.stage() + kStage.token_floats_offset + 64 * block + threadIdx.x % 4 * 16;
    if (joins_scales(kFormat, kBlock))
      return shared_at<float4>(mine + half * 4 * widest(kFormat, kBlock));
    const float4 s = shared_at<float4>(mine);
    const float of_weights = weight_scale(half);
    return {s.x * of_weights, s.y * of_weights, s.z * of_weights, s.w * of_weights};
  }

  template <int kWidth>
  static __device__ __forceinline__ void start_products(uint32_t (&fragments)[4][4],
                                                        uint32_t tokens, float* sums, bool add) {
    const uint64_t descriptor = tile_descriptor(tokens);
#pragma unroll
    for (auto& fragment : fragments) fence_registers(fragment);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Wgmma<kWidth>::template widened<mma_of(kFormat)>(
          sums, fragments[i], descriptor + i * kDescriptorStep, add || i > 0);
    }
    wgmma_commit();
  }

  // The assembler runs out of registers if the loops of several widths each leave a wgmma running
  // from one step to the next. So that the tensor cores hardly wait at the end of a step, a large
  // block widens the next step's first half before it.
  template <int kWidth>
  __device__ __forceinline__ void add_widened_early(Weights (&weights)[2], int steps,
                                                    Sums<kWidth>& sums) {
    uint32_t fragments[2][4][4];
    const auto widen = [&](int half, uint32_t stage, int step) {
      Weights::widen(weights[half].load(stage, step, 0), fragments[half]);
    };
    stages_.wait_until_full();
    widen(0, stages_.stage(), 0);
#pragma unroll 1
    for (int step = 0; step < steps;) {
      const Ring held = stages_;
      start_products<kWidth>(fragments[0], chunk(0), sums[0], true);
      widen(1, held.stage(), step);
      start_products<kWidth>(fragments[1], chunk(0), sums[1], true);
      stages_.advance();
      if (++step < steps) stages_.wait_until_full();
      wgmma_wait<1>();
      // The last step widens its own weights again. If it did not write these fragments, the
      // assembler could give them registers that wgmma is still reading.
      widen(0, step < steps ? stages_.stage() : held.stage(), step);
      wgmma_wait<0>();
      release(held.empty());
    }
  }

  // One 16 x 64 piece is widened while the tensor cores work on the one before.
  template <int kWidth>
  __device__ __forceinline__ void add_widened(Weights (&weights)[2], int step, Sums<kWidth>& sums) {
    constexpr bool kScaled = scales_widened_sums(kFormat), kByWarp = kWidth == 8;
    constexpr int kChunks = kStage.chunks;
    uint32_t tokens[kChunks][8];
    if constexpr (kByWarp) {
      const uint32_t mine = swizzled<128>(threadIdx.x % 8, threadIdx.x % 32 / 8 * 16);
#pragma unroll
      for (int i = 0; i < 2 * kChunks; ++i)
        load_matrices(chunk(i / 2) + (mine ^ i % 2 * 64), tokens[i / 2] + i % 2 * 4);
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float part[kWidth / 2] = {};
      if (kScaled && !kByWarp) leave_undefined<kWidth / 2>(part);
      float* const to = kScaled ? part : sums[half];
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        uint32_t fragments[4][4];
        Weights::widen(weights[half].load(stages_.stage(), step, i), fragments);
        if constexpr (kByWarp) {
#pragma unroll
          for (int j = 0; j < 4; ++j)
            mma<mma_of(kFormat) == MmaType::kFp16>(to, fragments[j], tokens[i] + 2 * j);
        } else {
          start_products<kWidth>(fragments, chunk(i), to, !kScaled || i > 0);
          wgmma_wait<1>();
        }
      }
      if constexpr (kScaled) {
        const float scale = weight_scale(half);
        if (!kByWarp) wgmma_wait<0>();
        fence_registers<kWidth / 2>(part);
#pragma unroll
        for (int i = 0; i < kWidth / 2; ++i) sums[half][i] = fmaf(part[i], scale, sums[half][i]);
      }
    }
    if (!kByWarp) wgmma_wait<0>();
    release(stages_.empty());
  }

  // The FP8 tensor cores add with fewer bits than a float has, so each step's products join the
  // sums in full precision. Where the registers do not hold them all, they come in two waves.
  template <int kWidth>
  __device__ __forceinline__ void add_in_fp8(Weights (&weights)[2], Sums<kWidth>& sums) {
    constexpr int kWave = kWidth > 128 ? kWidth / 2 : kWidth;
    float part[kWave < 16 ? 8 : kWave / 2];
    leave_undefined<sizeof(part) / 4>(part);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t fragments[4][4];
      if constexpr (!is_all_fp8(kFormat)) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const typename Weights::Raw raw = weights[half].load(stages_.stage(), 0, i);
          WeightWidening<kFormat>::to_e4m3(raw.values, raw.scales,
                                           reinterpret_cast<uint32_t (&)[2][4]>(fragments[2 * i]));
        }
      }
      add_wave<0, kWave>(half, fragments, part, sums[half], half == 1 && kWave == kWidth);
      if constexpr (kWave < kWidth)
        add_wave<kWave, kWave>(half, fragments, part, sums[half], half == 1);
    }
  }

  template <int kFirst, int kCount>
  __device__ __forceinline__ void add_wave(int half, uint32_t (&fragments)[4][4], float* part,
                                           float* sums, bool is_last) {
    constexpr int kMmaWidth = kCount < 16 ? 16 : kCount;
    const uint32_t tokens = chunk(0) + kFirst * 128;
    fence_registers<kMmaWidth / 2>(part);
    if constexpr (is_all_fp8(kFormat)) {
      const uint64_t a = tile_descriptor(stages_.stage() + half * kStage.half_value_bytes +
                                         warp_ / 4 * 64 * 128),
                     b = tile_descriptor(tokens);
      wgmma_begin();
      Wgmma<kMmaWidth>::template fp8<false, false, false>(part, a, b);
#pragma unroll
      for (int i = 1; i < 4; ++i) {
        Wgmma<kMmaWidth>::template fp8<false, false, true>(part, a + i * kDescriptorStep,
                                                           b + i * kDescriptorStep);
      }
      wgmma_commit();
    } else {
      start_products<kMmaWidth>(fragments, tokens, part, false);
    }

    // A thread has four scales for 16 tokens. The first few are fetched while wgmma runs.
    constexpr int kEnd = ceil_div(kFirst + kCount, 16), kEarly = 4;
    float4 scales[kEnd];
    const auto fetch = [&](int block) {
      if (block < kEnd) scales[block] = scales_of_products(half, block);
    };
#pragma unroll
    for (int i = 0; i < kEarly; ++i) fetch(kFirst / 16 + i);
    wgmma_wait<0>();
    fence_registers<kMmaWidth / 2>(part);
    if (is_last && !is_groupwise(kFormat)) release(stages_.empty());
#pragma unroll
    for (int i = kFirst / 2; i < (kFirst + kCount) / 2; ++i) {
      if (i % 8 == 0 || i == kFirst / 2) fetch(i / 8 + kEarly);
      sums[i] = fmaf(part[i - kFirst / 2], token_scale(scales[i / 8], i % 8), sums[i]);
    }
    if (is_last && is_groupwise(kFormat)) release(stages_.empty());
  }

  const Params& params_;
  Ring stages_;
  int warp_;
};

}  // namespace flashinfer::gemm::hopper::grouped
