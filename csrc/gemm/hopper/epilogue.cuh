// From a tile's sums to the output.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/output.cuh"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

// Adds up the parts of K. Of the warps that hold the same weights, all but one send their sums to
// that one's inbox and are done. Returns true in the one, which adds them in a fixed order. The
// slices of a tile are dealt out among the blocks, so that these share the work.
template <int kTokens>
__device__ __forceinline__ bool gather(const Plan& plan, const Share& share, Seat seat,
                                       float (&sums)[kTokens / 2], uint32_t buffer, Barrier inbox) {
  constexpr int kWarpBytes = 16 * kTokens * 4;
  const int lane = threadIdx.x % 32, senders = plan.turns * plan.split - 1;
  // slice / split, without the latency of an integer division.
  const int slot = __fdividef(seat.slice + 0.5f, plan.split);
  const int owner = seat.slice - slot * plan.split, me = seat.turn * plan.split + share.part;
  const uint32_t mine = buffer + slot * senders * kWarpBytes + lane * 16;

  if (me != owner) {
    const uint32_t to = mine + (me - (me > owner)) * kWarpBytes;
    if (is_narrow(kTokens) && share.part == owner) {
#pragma unroll
      for (int i = 0; i < kTokens / 2; i += 4) {
        shared_at<float4>(to + 128 * i) = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      }
      inbox.arrive();
    } else {
      const uint32_t rank = owner * plan.pair + share.side, theirs = in_block(to, rank);
      const Barrier arrived{in_block(inbox.address, rank)};
#pragma unroll
      for (int i = 0; i < kTokens / 2; i += 4) send(theirs + 128 * i, sums + i, arrived);
    }
    return false;
  }
  if (lane == 0) inbox.arrive_and_expect(plan.turns * (plan.split - 1) * kWarpBytes);
  inbox.wait(0);
#pragma unroll 1
  for (int sender = 0; sender < senders; ++sender) {
#pragma unroll
    for (int i = 0; i < kTokens / 8; ++i) {
      const float4 part = shared_at<float4>(mine + sender * kWarpBytes + 512 * i);
      sums[4 * i] += part.x;
      sums[4 * i + 1] += part.y;
      sums[4 * i + 2] += part.z;
      sums[4 * i + 3] += part.w;
    }
  }
  return true;
}

// Rounds a warp's sums 16 tokens at a time, into four 8 x 8 matrices: matrix i has the lower eight
// weights if i is odd, and the later eight tokens from i = 2. They go out straight from registers,
// or through `buffer`, which TMA empties while the next tile is under way.
template <int kTokens, bool kTransposed>
__device__ __forceinline__ void store(const Params& params, TileIndex first, Seat seat, float alpha,
                                      float (&sums)[kTokens / 2], uint32_t buffer) {
  const Problem& p = params.problem;
  const int warpgroup = seat.slice / 4, warp = seat.slice, lane = threadIdx.x % 32;

  float biases[2] = {};
  if constexpr (!kTransposed) {
#pragma unroll
    for (int i = 0; i < 2; ++i) biases[i] = column_bias(p, first.n + seat.upper_weight() + 8 * i);
    if (p.alpha_per_row) {
#pragma unroll
      for (int i = 0; i < kTokens / 4; ++i) {
        const float factor = row_alpha(p, first.m + i / 2 * 8 + lane % 4 * 2 + i % 2);
        sums[i / 2 * 4 + i % 2] *= factor;
        sums[i / 2 * 4 + i % 2 + 2] *= factor;
      }
    }
  }
  const auto round = [&](int token, uint32_t (&matrices)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = sums + token / 2 + 2 * i;
      matrices[i] =
          round_pair(p, fmaf(pair[0], alpha, biases[i % 2]), fmaf(pair[1], alpha, biases[i % 2]));
    }
  };

  if (!params.plan.tma_store) {
    // Lane 4g + t ends up with row g of matrix t.
    const int weight = first.n + 16 * warp + lane % 2 * 8 + (kTransposed ? lane / 4 : 0);
    const int first_token = first.m + lane % 4 / 2 * 8 + (kTransposed ? 0 : lane / 4);
    // A tile that was moved back adds up split sums in another order than its neighbour does, so it
    // leaves their common weights to the neighbour.
    const bool mine = weight < p.n && weight >= ((first.n - 1) | (params.plan.weights() - 1)) + 1;
    uint16_t* out = kTransposed ? output_at(p, first.batch, weight, first_token)
                                : output_at(p, first.batch, first_token, weight);
#pragma unroll
    for (int token = 0; token < kTokens; token += 16) {
      uint32_t m[4];
      round(token, m);
#pragma unroll
      for (uint32_t& matrix : m) matrix = kTransposed ? matrix : transposed(matrix);
      transpose_quad(m);
      if (mine && first_token + token < p.m) {
        *reinterpret_cast<uint4*>(out + token * (kTransposed ? 1 : p.out_row_stride)) = {
            m[0], m[1], m[2], m[3]};
      }
    }
    return;
  }

  // A warpgroup's half of the buffer is one box of kTokens x 64, or transposed several of 64 x 32.
  constexpr int kBoxBytes = 64 * 32 * 2;
  const bool leader = threadIdx.x % 128 == 0;
  const int barrier_id = 1 + warpgroup, first_weight = first.n + 64 * warpgroup;
  buffer += warpgroup * kTokens * 128;
  if (leader) wait_for_tma_stores();
  sync_threads(barrier_id, 128);
  const uint32_t mine =
      kTransposed ? swizzled<64>(warp % 4 * 16 + lane % 16, lane & 16)
                  : swizzled<128>(lane / 16 * 8 + lane % 8, warp % 4 * 32 + (lane & 8) * 2);
#pragma unroll
  for (int token = 0; token < kTokens; token += 16) {
    uint32_t matrices[4];
    round(token, matrices);
    const uint32_t offset =
        kTransposed ? token / 32 * kBoxBytes + (mine ^ token % 32 * 2) : mine + token * 128;
    store_matrices<!kTransposed>(buffer + offset, matrices);
  }
  publish_to_async();
  sync_threads(barrier_id, 128);
  if (!leader) return;
  if constexpr (kTransposed) {
#pragma unroll 1
    for (int box = 0; box < kTokens / 32; ++box) {
      tma_store(params.out, {{first.m + 32 * box, first_weight, 0}}, buffer + box * kBoxBytes);
    }
  } else {
    tma_store(params.out, {{first_weight, first.m, first.batch}}, buffer);
  }
}

}  // namespace flashinfer::gemm::hopper
