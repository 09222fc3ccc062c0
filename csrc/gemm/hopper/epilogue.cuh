// From a tile's sums to the output.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/output.cuh"

namespace flashinfer::gemm::hopper {

// Multiplies sums by alpha. Those of the first part of K also take the bias.
template <int kTokens, bool kTransposed>
__device__ __forceinline__ void apply_alpha_and_bias(const Problem& p, TileIndex first, Seat seat,
                                                     bool first_part, float alpha,
                                                     float (&sums)[kTokens / 2]) {
  float biases[2] = {};
  if (!kTransposed && (p.bias || p.alpha_per_row)) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      biases[i] = first_part ? column_bias(p, first.n + seat.upper_weight() + 8 * i) : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const float factor = row_alpha(p, first.m + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
      sums[i / 2 * 4 + i % 2] *= factor;
      sums[i / 2 * 4 + i % 2 + 2] *= factor;
    }
  }
#pragma unroll
  for (int i = 0; i < kTokens / 2; ++i) sums[i] = fmaf(sums[i], alpha, biases[i / 2 % 2]);
}

// Stores complete sums through a buffer that TMA empties during the next tile. A warpgroup's half
// of it is one box of tokens x 64, or transposed several of 64 rows. A warp rounds 16 tokens into
// four 8 x 8 matrices: matrix i has the lower eight weights if i is odd, and the later eight tokens
// from i = 2.
template <Format kFormat, int kTokens>
__device__ __forceinline__ void store_by_tma(const Params& params, TileIndex first, Seat seat,
                                             const float (&sums)[kTokens / 2], uint32_t buffer) {
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  constexpr int kBuffered = buffered_tokens(kFormat, kTokens),
                kWidth = transposed_box_width(kTokens);
  constexpr int kBoxBytes = 64 * kWidth * 2;
  const int warpgroup = seat.slice / 4, warp = seat.slice % 4, lane = threadIdx.x % 32;
  const bool leader = threadIdx.x % 128 == 0;
  const int barrier_id = 1 + warpgroup, first_weight = first.n + 64 * warpgroup;
  buffer += warpgroup * kBuffered * 128;
  const uint32_t mine = kTransposed
                            ? swizzled<2 * kWidth>(warp * 16 + lane % 16, lane & 16)
                            : swizzled<128>(lane / 16 * 8 + lane % 8, warp * 32 + (lane & 8) * 2);
#pragma unroll
  for (int done = 0; done < kTokens; done += kBuffered) {
    uint32_t matrices[kBuffered / 16][4];
#pragma unroll
    for (int i = 0; i < kBuffered / 4; ++i) {
      const float* pair = sums + done / 2 + 2 * i;
      matrices[i / 4][i % 4] = round_pair(params.problem, pair[0], pair[1]);
    }
    if (leader) wait_for_tma_stores();
    sync_threads(barrier_id, 128);
#pragma unroll
    for (int token = 0; token < kBuffered; token += 16) {
      const uint32_t offset = kTransposed ? token / kWidth * kBoxBytes + (mine ^ token % kWidth * 2)
                                          : mine + token * 128;
      store_matrices<!kTransposed>(buffer + offset, matrices[token / 16]);
    }
    publish_to_async();
    sync_threads(barrier_id, 128);
    if (leader && kTransposed) {
#pragma unroll
      for (int box = 0; box < kBuffered / kWidth; ++box) {
        tma_store(params.out, {{first.m + done + kWidth * box, first_weight, 0}},
                  buffer + box * kBoxBytes);
      }
    } else if (leader) {
      tma_store(params.out, {{first_weight, first.m + done, first.batch}}, buffer);
    }
  }
}

}  // namespace flashinfer::gemm::hopper
