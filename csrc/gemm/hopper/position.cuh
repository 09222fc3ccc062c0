// A block's position in its cluster, and a warp's in its block.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/params.h"
#include "csrc/gemm/hopper/ptx.cuh"

namespace flashinfer::gemm::hopper {

// The two blocks of a pair have neighbouring ranks.
struct BlockPosition : ClusterMember {
  __device__ explicit BlockPosition(const Params& params)
      : ClusterMember{int(rank_in_cluster()) & (params.plan.pair - 1),
                      int(rank_in_cluster()) >> (params.plan.pair - 1)},
        rank(rank_in_cluster()) {}

  template <bool kManyJobs>
  __device__ Job first_job(const Params& params) const {
    Job job = params.schedule.first_job<kManyJobs>(cluster_index(), *this);
    // Left to itself, the compiler would work these out only after the PDL wait.
    asm volatile(""
                 : "+r"(job.first_step), "+r"(job.first.batch), "+r"(job.first.m),
                   "+r"(job.first.n));
    return job;
  }

  // How many of a tile's subtiles this block adds up and stores.
  __device__ int subtiles(const Params& params) const {
    const int each = params.subtiles_per_block.value();
    return max(min(subtiles_per_tile(params.plan) - part * each, each), 0);
  }

  int rank;
};

// For the consumers.
struct WarpPosition {
  __device__ WarpPosition(int index, int turns)
      : turn(turns > 1 ? index / 4 : 0), slice(index - 4 * turn) {}

  // The upper of the two weights of the tile that this thread has sums for; the lower is 8 on.
  __device__ int upper_weight() const { return 16 * slice + threadIdx.x % 32 / 4; }

  int turn;
  int slice;  // of 16 weights
};

// Whether a tile of the kernel for kTokens reaches a token. For most this is known when compiling.
template <Format kFormat, int kTokens>
__device__ __forceinline__ bool is_in_tile(const Plan& plan, int token) {
  constexpr int kNarrowest = narrowest(kFormat, kTokens);
  return token < kNarrowest || token < plan.tokens;
}

}  // namespace flashinfer::gemm::hopper
