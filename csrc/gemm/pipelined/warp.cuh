// One warp's share of a tile: what it copies into a stage, and its products over one step.
#pragma once

#include "csrc/gemm/mma.cuh"
#include "csrc/gemm/pipelined/tokens.cuh"
#include "csrc/gemm/pipelined/weights.cuh"

namespace flashinfer::gemm::pipelined {

// `round` is the step of the first team, and `stage` the offset of a stage in the ring.
template <Format kFormat, Cores kCores, Size kSize>
class Warp {
  using OwnTokens = Tokens<kFormat, kCores, kSize>;
  static constexpr bool kScalesSums = weights_of(kFormat).scale == ScaleType::kFloat;
  // The FP8 tensor cores add with fewer bits than a float has, so their sums too start anew.
  static constexpr bool kStartsAnew = kScalesSums || kCores == Cores::kFp8;
  // Tokens go in groups of 8. A branch after each run of groups skips those that the tile lacks. It
  // also keeps the assembler from loading so many tokens ahead that it has to spill.
  static constexpr int kGroups = limits_of(kSize).slices * limits_of(kSize).slice / 8;
  static constexpr int kRun = kScalesSums ? 2 : limits_of(kSize).slice / 8;
  // The wide kernel has too few warps to hide its waits. It loads tokens a group ahead, and puts
  // off the first run of a step, so that the tensor cores have work across the next barrier.
  static constexpr int kAhead = kSize == Size::kWide;
#if __CUDA_ARCH__ < 1000
  static constexpr int kPutOff = kAhead && !kStartsAnew ? kRun : 0;
#else
  static constexpr int kPutOff = 0;  // Here the assembler would spill.
#endif
  static constexpr int kLoads = OwnTokens::kLoads;
  static_assert(kScalesSums || !OwnTokens::kHasScales, "floats must scale the weights too");

 public:
  using OwnWeights = Weights<kFormat, kCores>;
  // For each group of 8 tokens, the two MMAs' sums.
  using Sums = float[kGroups][2][4];

  // `part` is the address of the team's part of the first stage.
  __device__ Warp(const Problem& p, const Operand& tokens, TileIndex first, int rows, int width,
                  uint32_t part)
      : weights(p, first,
                {part + StageLayout(kFormat, kCores, width).values_at(warp()),
                 part + StageLayout(kFormat, kCores, width).scales_at(team_warps(), warp())}),
        tokens_(p, tokens, first, rows, width, part),
        rows_(rows) {}

  __device__ void copy(int round, uint32_t stage) const {
    weights.copy(round, stage);
    tokens_.copy(round, stage);
    commit_copies();
  }

  // Does a step, but for what `finish` does. Calls `meanwhile` while the first tokens are on their
  // way.
  template <class Function>
  __device__ void multiply(const typename OwnWeights::Raw& raw, uint32_t stage, Sums& sums,
                           Function meanwhile) {
    if (kAhead) tokens_.load(stage, kPutOff, words_[kPutOff]);
    meanwhile();
    OwnWeights::widen(raw, fragments_);
#pragma unroll
    for (int group = kPutOff; group < kGroups; ++group) {
      if (group > kPutOff && group % kRun == 0 && rows_ <= 8 * group) break;
      if (const int next = group + kAhead; next < kGroups) tokens_.load(stage, next, words_[next]);
      if constexpr (kStartsAnew) {
        float2 scales = {1.0f, 1.0f};
        if constexpr (OwnTokens::kHasScales) scales = tokens_.scales(stage, group);
        if constexpr (kScalesSums) scales = {scales.x * raw.scale(), scales.y * raw.scale()};
        float part[2][4] = {};
        multiply(group, part);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& sum = sums[group][i / 4][i % 4];
          sum = fmaf(part[i / 4][i % 4], i % 2 ? scales.y : scales.x, sum);
        }
      } else {
        multiply(group, sums[group]);
      }
    }
#pragma unroll
    for (int group = 0; group < kPutOff; ++group) tokens_.load(stage, group, words_[group]);
  }

  // Does what the last step put off, from registers. Before the first step it adds zeros.
  __device__ void finish(Sums& sums) const {
#pragma unroll
    for (int j = 0; j < 2 * kLoads; ++j) {
#pragma unroll
      for (int group = 0; group < kPutOff; ++group) multiply(group, j, sums[group]);
    }
  }

  OwnWeights weights;

 private:
  __device__ void multiply(int group, float (&sums)[2][4]) const {
#pragma unroll
    for (int j = 0; j < 2 * kLoads; ++j) multiply(group, j, sums);
  }

  // The MMAs on part j of a step.
  __device__ void multiply(int group, int j, float (&sums)[2][4]) const {
    const uint32_t* tokens = words_[group][j / 2] + j % 2 * 2;
#pragma unroll
    for (int w = 0; w < 2; ++w) {
      if constexpr (kCores == Cores::kFp8) {
        mma_e4m3(sums[w], fragments_[w][j], tokens);
      } else {
        mma<WeightWidening<kFormat>::kFp16>(sums[w], fragments_[w][j], tokens);
      }
    }
  }

  OwnTokens tokens_;
  int rows_;
  Fragments<kCores> fragments_ = {};
  uint32_t words_[kGroups][kLoads][4] = {};
};

}  // namespace flashinfer::gemm::pipelined
