// From a tile's sums to the output.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/position.cuh"
#include "csrc/gemm/overflow.cuh"

namespace flashinfer::gemm::hopper {

// What differs from one of a tile's sums to the next, if anything does. A thread has the terms of
// its two weights. Of the tokens each lane fetches one in 32, which takes a third of the code that
// fetching its own would.
template <Format kFormat, int kTokens>
class TileTerms {
 public:
  // Comes before the mainloop, which then hides the latency.
  __device__ __forceinline__ TileTerms(const Problem& p, TileIndex first, WarpPosition warp)
      : p_(p), first_(first), warp_(warp) {
    if (kLoadsEarly) load();
  }

  // The first part of K takes the bias.
  __device__ __forceinline__ void apply(bool first_part, float (&sums)[kTokens / 2]) {
    const Epilogue& e = p_.epilogue;
    if (!kLoadsEarly) load();
    if (has_rows()) by_token<false>(sums, [&](int i) { return Terms{rows_[i]}; });
    if (!has_columns()) return;
    const auto of_column = [&](int i) {
      const Terms terms = columns_[i].terms(e);
      return Terms{terms.scale, first_part ? terms.bias : 0.0f};
    };
    if constexpr (kTransposed) {
      by_token<true>(sums, of_column);
    } else {
      const Terms terms[2] = {of_column(0), of_column(1)};
#pragma unroll
      for (int i = 0; i < kTokens / 2; ++i)
        sums[i] = fmaf(sums[i], terms[i / 2 % 2].scale, terms[i / 2 % 2].bias);
    }
  }

 private:
  static constexpr bool kTransposed = transposes(kFormat, kTokens);
  // The others have no registers to spare.
  static constexpr bool kLoadsEarly =
      !kTransposed &&
      (kTokens < kMaxTokens || is_all_fp8(kFormat) || !multiplies_fp8(kFormat, kTokens));
  static constexpr int kTokensOfLane = ceil_div(kTokens, 32);
  static constexpr int kColumns = kTransposed ? kTokensOfLane : 2;
  static_assert(!kTransposed || is_groupwise(kFormat), "a transposed tile's rows are its weights");

  __device__ bool has_rows() const {
    return !is_groupwise(kFormat) && rarely(p_.epilogue.row_scales);
  }

  __device__ bool has_columns() const {
    return rarely(p_.epilogue.bias || p_.epilogue.column_scales);
  }

  __device__ __forceinline__ void load() {
    const auto token = [&](int i) {
      return min(first_.m + 32 * i + int(threadIdx.x % 32), p_.m - 1);
    };
    if (has_rows()) {
#pragma unroll
      for (int i = 0; i < kTokensOfLane; ++i) rows_[i] = p_.epilogue.row_scales[token(i)];
    }
    if (!has_columns()) return;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      const int weight = min(first_.n + warp_.upper_weight() + 8 * i, p_.n - 1);
      columns_[i] = read_column(p_.epilogue, kTransposed ? token(i) : weight, first_.batch);
    }
  }

  // `terms_of(i)` gives those of this lane's ith token.
  template <bool kWithBias, class TermsOf>
  static __device__ __forceinline__ void by_token(float (&sums)[kTokens / 2], TermsOf terms_of) {
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const Terms held = terms_of(i / 8);
      const int holder = i % 8 / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      const float scale = __shfl_sync(~0u, held.scale, holder);
      const float bias = kWithBias ? __shfl_sync(~0u, held.bias, holder) : -0.0f;
      float* pair = sums + i / 2 * 4 + i % 2;
      pair[0] = fmaf(pair[0], scale, bias);
      pair[2] = fmaf(pair[2], scale, bias);
    }
  }

  const Problem& p_;
  TileIndex first_;
  WarpPosition warp_;
  float rows_[kTokensOfLane];
  StoredTerms columns_[kColumns];
};

// Repairs a warp's results in the buffer below, if any of its sums for real tokens is not finite.
template <Format kFormat, int kCount>
__device__ __forceinline__ void repair_in_buffer(const Problem& p, TileIndex first,
                                                 WarpPosition warp, const float* sums,
                                                 uint32_t buffer) {
  const int lane = threadIdx.x % 32, tokens = p.m - first.m, mine = tokens - lane % 4 * 2;
  // One instruction looks at two sums. Should their product overflow, that only costs time.
  float probes[2] = {};
#pragma unroll
  for (int i = 0; i < kCount / 4; ++i) {
    const float* pair = sums + i / 2 * 4 + i % 2;
    if (i / 2 * 8 + i % 2 < mine) probes[i % 2] = fmaf(pair[0], pair[2], probes[i % 2]);
  }
  if (!rarely(__any_sync(~0u, !isfinite(probes[0] + probes[1])))) return;
  __syncwarp();
  const int weight = 16 * warp.slice + lane % 16;
#pragma unroll 1
  for (int token = lane / 16; token < min(tokens, kCount) && first.n + weight < p.n; token += 2) {
    repair<kFormat>(p, first.m + token, first.n + weight,
                    shared_at<uint16_t>(buffer + swizzled<128>(token, weight % 64 * 2)),
                    first.batch);
  }
  __syncwarp();
}

// Stores the complete sums of up to kCount tokens from `first` on, through a buffer that TMA
// empties while the warps go on. A warpgroup's half of it is one box of tokens x 64, or transposed
// several of 64 rows. A warp rounds 16 tokens into four 8 x 8 matrices: matrix i has the lower
// eight weights if i is odd, and the later eight tokens from i = 2.
template <Format kFormat, int kTokens, int kCount>
__device__ __forceinline__ void store_through_buffer(const Params& params, TileIndex first,
                                                     WarpPosition warp, const float* sums,
                                                     uint32_t buffer) {
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  constexpr int kWidth = transposed_box_width(kTokens), kBoxBytes = 64 * kWidth * 2;
  const int warpgroup = warp.slice / 4, quarter = warp.slice % 4, lane = threadIdx.x % 32;
  const bool leader = threadIdx.x % 128 == 0;
  const int barrier_id = 1 + warpgroup, first_weight = first.n + 64 * warpgroup;
  buffer += warpgroup * min(params.plan.tokens, kCount) * 128;
  const uint32_t mine =
      kTransposed ? swizzled<2 * kWidth>(quarter * 16 + lane % 16, lane & 16)
                  : swizzled<128>(lane / 16 * 8 + lane % 8, quarter * 32 + (lane & 8) * 2);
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
  if constexpr (may_overflow(kFormat))
    repair_in_buffer<kFormat, kCount>(params.problem, first, warp, sums, buffer);
  publish_to_async();
  sync_threads(barrier_id, 128);
  if (leader && kTransposed) {
#pragma unroll
    for (int box = 0; box < kCount / kWidth; ++box) {
      tma_store(params.out, {{first.m + kWidth * box, first_weight, first.batch}},
                buffer + box * kBoxBytes);
    }
  } else if (leader) {
    tma_store(params.out, {{first_weight, first.m, first.batch}}, buffer);
  }
}

template <Format kFormat, int kTokens>
__device__ __forceinline__ void store_by_tma(const Params& params, TileIndex first,
                                             WarpPosition warp, const float (&sums)[kTokens / 2],
                                             uint32_t buffer) {
  constexpr int kBuffered = buffered_tokens(kFormat, kTokens);
#pragma unroll
  for (int done = 0; done < kTokens; done += kBuffered) {
    store_through_buffer<kFormat, kTokens, kBuffered>(
        params, {first.batch, first.m + done, first.n}, warp, sums + done / 2, buffer);
  }
}

}  // namespace flashinfer::gemm::hopper
