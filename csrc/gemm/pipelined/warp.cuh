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
  // The groups of 8 tokens in a tile, and between two branches.
  static constexpr int kGroups = limits_of(kSize).slices * limits_of(kSize).slice / 8;
  static constexpr int kRun = kScalesSums ? 2 : limits_of(kSize).slice / 8;
  // The wide kernel has too few warps to hide a load that follows a branch.
  static constexpr int kAhead = kSize == Size::kWide;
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

  // Calls `meanwhile` while the first tokens are on their way.
  template <class Function>
  __device__ void multiply(const typename OwnWeights::Raw& raw, uint32_t stage, Sums& sums,
                           Function meanwhile) const {
    uint32_t words[kGroups][kLoads][4];
    if (kAhead) tokens_.load(stage, 0, words[0]);
    meanwhile();
    Fragments<kCores> fragments;
    OwnWeights::widen(raw, fragments);
    // The branches also keep the assembler from loading so many tokens ahead that it has to spill.
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (group > 0 && group % kRun == 0 && rows_ <= 8 * group) break;
      if (const int next = group + kAhead; next < kGroups) tokens_.load(stage, next, words[next]);
      if constexpr (kStartsAnew) {
        float2 scales = {1.0f, 1.0f};
        if constexpr (OwnTokens::kHasScales) scales = tokens_.scales(stage, group);
        if constexpr (kScalesSums) scales = {scales.x * raw.scale(), scales.y * raw.scale()};
        float part[2][4] = {};
        multiply(fragments, words[group], part);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& sum = sums[group][i / 4][i % 4];
          sum = fmaf(part[i / 4][i % 4], i % 2 ? scales.y : scales.x, sum);
        }
      } else {
        multiply(fragments, words[group], sums[group]);
      }
    }
  }

  OwnWeights weights;

 private:
  static __device__ void multiply(const Fragments<kCores>& fragments,
                                  const uint32_t (&words)[kLoads][4], float (&sums)[2][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kLoads; ++i) {
      const int w = i % 2, j = i / 2;
      if constexpr (kCores == Cores::kFp8) {
        mma_e4m3(sums[w], fragments[w][j], words[j / 2] + j % 2 * 2);
      } else {
        mma<WeightWidening<kFormat>::kFp16>(sums[w], fragments[w][j], words[j / 2] + j % 2 * 2);
      }
    }
  }

  OwnTokens tokens_;
  int rows_;
};

}  // namespace flashinfer::gemm::pipelined
