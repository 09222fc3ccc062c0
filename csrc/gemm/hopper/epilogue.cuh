// From a tile's sums to the output.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/share.cuh"
#include "csrc/gemm/output.cuh"

namespace flashinfer::gemm::hopper {

// Applies what differs from one sum to the next, if anything does. The first part of K takes the
// bias.
template <Format kFormat, int kTokens>
__device__ __forceinline__ void apply_row_alpha_and_bias(const Problem& p, TileIndex first,
                                                         Seat seat, bool first_part,
                                                         float (&sums)[kTokens / 2]) {
  if (takes_alpha_per_row(kFormat) && rarely(p.epilogue.row_scales)) {
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const float alpha = row_alpha(p, first.m + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
      sums[i / 2 * 4 + i % 2] *= alpha;
      sums[i / 2 * 4 + i % 2 + 2] *= alpha;
    }
  }
  if (takes_bias(kFormat) && rarely(p.epilogue.bias && first_part)) {
    const int upper = first.n + seat.upper_weight();
    const float biases[2] = {column_bias(p, upper), column_bias(p, upper + 8)};
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) sums[i] += biases[i / 2 % 2];
  }
}

// Stores the complete sums of up to kCount tokens from `first` on, through a buffer that TMA
// empties while the warps go on. A warpgroup's half of it is one box of tokens x 64, or transposed
// several of 64 rows. A warp rounds 16 tokens into four 8 x 8 matrices: matrix i has the lower
// eight weights if i is odd, and the later eight tokens from i = 2.
template <Format kFormat, int kTokens, int kCount>
__device__ __forceinline__ void store_through_buffer(const Params& params, TileIndex first,
                                                     Seat seat, const float* sums,
                                                     uint32_t buffer) {
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  constexpr int kWidth = transposed_box_width(kTokens), kBoxBytes = 64 * kWidth * 2;
  const int warpgroup = seat.slice / 4, warp = seat.slice % 4, lane = threadIdx.x % 32;
  const bool leader = threadIdx.x % 128 == 0;
  const int barrier_id = 1 + warpgroup, first_weight = first.n + 64 * warpgroup;
  buffer += warpgroup * min(params.plan.tokens, kCount) * 128;
  const uint32_t mine = kTransposed
                            ? swizzled<2 * kWidth>(warp * 16 + lane % 16, lane & 16)
                            : swizzled<128>(lane / 16 * 8 + lane % 8, warp * 32 + (lane & 8) * 2);
  uint32_t matrices[kCount / 4];
  round_pairs<kCount / 4>(params.problem, sums, matrices);
  if (leader) wait_for_tma_stores();
  sync_threads(barrier_id, 128);
#pragma unroll
  for (int token = 0; token < kCount; token += 16) {
    if (!is_in_tile<kFormat, kTokens>(params.plan, token)) break;
    const uint32_t offset =
        kTransposed ? token / kWidth * kBoxBytes + (mine ^ token % kWidth * 2) : mine + token * 128;
    store_matrices<!kTransposed>(buffer + offset, matrices + token / 4);
  }
  publish_to_async();
  sync_threads(barrier_id, 128);
  if (leader && kTransposed) {
#pragma unroll
    for (int box = 0; box < kCount / kWidth; ++box) {
      tma_store(params.out, {{first.m + kWidth * box, first_weight, 0}}, buffer + box * kBoxBytes);
    }
  } else if (leader) {
    tma_store(params.out, {{first_weight, first.m, first.batch}}, buffer);
  }
}

template <Format kFormat, int kTokens>
__device__ __forceinline__ void store_by_tma(const Params& params, TileIndex first, Seat seat,
                                             const float (&sums)[kTokens / 2], uint32_t buffer) {
  constexpr int kBuffered = buffered_tokens(kFormat, kTokens);
#pragma unroll
  for (int done = 0; done < kTokens; done += kBuffered) {
    store_through_buffer<kFormat, kTokens, kBuffered>(
        params, {first.batch, first.m + done, first.n}, seat, sums + done / 2, buffer);
  }
}

}  // namespace flashinfer::gemm::hopper
