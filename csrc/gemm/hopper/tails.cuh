// Carries the sums of tails to the blocks that have their tiles' heads, through the workspace.
//
// Both blocks have the same rank in their clusters, and a thread's sums go to the same thread
// there. A warp says that its sums are in place by setting a seal, and the warp that takes them
// breaks it. The workspace need not be cleared first: a seal is a random number of 64 bits that
// stays nowhere in memory after the kernel.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/share.cuh"

namespace flashinfer::gemm::hopper {

template <Format kFormat, int kTokens>
class TailPost {
 public:
  __device__ TailPost(const Params& params, const Share& share, int warp)
      : params_(params), warp_in_cluster_(share.rank * kConsumerWarps + warp) {}

  __device__ __forceinline__ void send(const Job& job, const float (&sums)[kTokens / 2]) const {
    const uint32_t tail = job.number - params_.first_tail;
    float4* to = squares_of(tail);
#pragma unroll
    for (int i = 0; i < kTokens / 8; ++i) {
      if (!is_in_tile<kFormat, kTokens>(params_.plan, i / 2 * 16)) break;
      to[32 * i] = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
    }
    if (!job.is_last()) return;
    // Sealing waits for the stores, so it is done once, for all of this warp's tails.
    const uint32_t back = threadIdx.x % 32 * params_.plan.tails.clusters;
    __syncwarp();
    if (back <= tail) store_releasing(params_.seals + slot(tail - back), params_.seal);
  }

  // Adds the tails to their head, always in the same order.
  __device__ __forceinline__ void receive(const Job& head, float (&sums)[kTokens / 2]) const {
    const Tails& tails = params_.plan.tails;
    const uint32_t tile = head.number - params_.first_head, lane = threadIdx.x % 32;
    if (lane < tails.per_tile) {
      uint64_t* seal = params_.seals + slot(tile + lane * tails.tiles);
      while (load_acquiring(seal) != params_.seal) {
      }
      *seal = ~params_.seal;
    }
    __syncwarp();
#pragma unroll 1
    for (int tail = tile; tail < tails.count(); tail += tails.tiles) {
      const float4* from = squares_of(tail);
#pragma unroll
      for (int i = 0; i < kTokens / 8; ++i) {
        const bool exists = is_in_tile<kFormat, kTokens>(params_.plan, i / 2 * 16);
        const float4 four = exists ? __ldcg(from + 32 * i) : float4{};
        sums[4 * i] += four.x;
        sums[4 * i + 1] += four.y;
        sums[4 * i + 2] += four.z;
        sums[4 * i + 3] += four.w;
      }
    }
  }

 private:
  __device__ uint32_t slot(uint32_t tail) const {
    return tail * params_.plan.cluster_size() * kConsumerWarps + warp_in_cluster_;
  }

  __device__ float4* squares_of(uint32_t tail) const {
    const uint32_t square = slot(tail) * params_.plan.sixteens();
    return params_.tail_squares + (square * (kSquareBytes / 16) + threadIdx.x % 32);
  }

  const Params& params_;
  uint32_t warp_in_cluster_;
};

}  // namespace flashinfer::gemm::hopper
