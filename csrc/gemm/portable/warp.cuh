// One warp's tile: the rows that it reads, and their products over one step.
#pragma once

#include <utility>

#include "csrc/gemm/mma.cuh"
#include "csrc/gemm/portable/readers.cuh"
#include "csrc/gemm/scheduler.h"

namespace flashinfer::gemm::portable {

// The stored row of B that the kernel counts as its `index`th.
template <class Route>
__device__ __forceinline__ int weight_row(uint32_t index) {
  if (!Route::kStridedRows) return index;
  return index / 128 * 128 + index % 32 / 8 * 32 + index % 128 / 32 * 8 + index % 8;
}

// Rows past the end repeat the last one. Their results are never stored.
template <class Route>
__device__ __forceinline__ Row row_of_b(const Problem& p, int batch, int index) {
  const bool blocked = p.b_layout == WeightLayout::kShuffledBlocked;
  const int row = min(weight_row<Route>(index + quad_row()), p.n - 1);
  return {p.b, batch, row, row, p.k, blocked ? int64_t{p.n} * kStep : 0, SfLayout::k128x4};
}

__device__ __forceinline__ Row row_of_a(const Problem& p, int batch, int index, int end) {
  const TokenRow row = p.token_row(batch, min(index + quad_row(), end - 1));
  return {p.a, batch, row.values, row.scales, p.k, 0, p.a_scale_layout()};
}

// The readers of one warp: kW groups of 16 weights and kT groups of 8 tokens.
template <class Route, int kW, int kT>
struct Warp {
  using Weights = typename Route::Weights;
  using Tokens = typename Route::Tokens;
  using Sums = float[kW][kT][4];

  struct Raw {
    typename Weights::Raw weights[kW];
    typename Tokens::Raw tokens[kT];
  };

  __device__ Warp(const Problem& p, TileIndex first, int end_m)
      : Warp(p, first, end_m, std::make_integer_sequence<int, kW>(),
             std::make_integer_sequence<int, kT>()) {}

  template <int... kWs, int... kTs>
  __device__ Warp(const Problem& p, TileIndex first, int end_m, std::integer_sequence<int, kWs...>,
                  std::integer_sequence<int, kTs...>)
      : weights{Weights(row_of_b<Route>(p, first.batch, first.n + 16 * kWs),
                        row_of_b<Route>(p, first.batch, first.n + 16 * kWs + 8))...},
        tokens{Tokens(row_of_a(p, first.batch, first.m + 8 * kTs, end_m))...} {}

  __device__ __forceinline__ void load(int step, Raw& raw) const {
#pragma unroll
    for (int w = 0; w < kW; ++w) raw.weights[w] = weights[w].load(step);
#pragma unroll
    for (int t = 0; t < kT; ++t) raw.tokens[t] = tokens[t].load(step);
  }

  __device__ __forceinline__ void multiply(const Raw& raw, Sums& sums) const {
#pragma unroll
    for (int unit = 0; unit < 2; ++unit) {
      uint32_t a[kW][4][4];
#pragma unroll
      for (int w = 0; w < kW; ++w) weights[w].widen(raw.weights[w], unit, a[w]);
#pragma unroll
      for (int t = 0; t < kT; ++t) {
        uint32_t b[8];
        tokens[t].widen(raw.tokens[t], unit, b);
#pragma unroll
        for (int i = 0; i < 4 * kW; ++i) {
          mma<Route::kFp16>(sums[i % kW][t], a[i % kW][i / kW], b + i / kW * 2);
        }
      }
    }
  }

  __device__ __forceinline__ void accumulate(const Raw& raw, Sums& sums) const {
    if constexpr (Route::kScalesSums) {
      Sums unscaled = {};
      multiply(raw, unscaled);
#pragma unroll
      for (int i = 0; i < 2 * kT; ++i) {
        // A lane's sums belong to other tokens than the one it loads.
        const int t = i / 2, odd = i % 2;
        float scale = 1.0f;
        if constexpr (Route::kTokensScaleSums) {
          scale = __shfl_sync(~0u, raw.tokens[t].scale, 4 * (2 * quad_lane() + odd));
        }
#pragma unroll
        for (int w = 0; w < kW; ++w) {
          sums[w][t][odd] += unscaled[w][t][odd] * (scale * raw.weights[w].upper.scale);
          sums[w][t][odd + 2] += unscaled[w][t][odd + 2] * (scale * raw.weights[w].lower.scale);
        }
      }
    } else {
      multiply(raw, sums);
    }
  }

  Weights weights[kW];
  Tokens tokens[kT];
};

}  // namespace flashinfer::gemm::portable
