// Which part of the problem a block has, and which part of that a warp.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/params.h"
#include "csrc/gemm/hopper/ptx.cuh"

namespace flashinfer::gemm::hopper {

constexpr uint32_t kNoJob = UINT32_MAX;

// Some steps along K of one tile.
struct Job {
  __device__ bool is_last() const { return next == kNoJob; }
  __device__ bool is_tail(const Params& params) const {
    return number >= params.first_tail && number < params.first_head;
  }

  TileIndex first;  // token and weight
  int first_step, end_step;
  uint32_t number;
  uint32_t next = kNoJob;  // in this block
};

// A block's share of the problem. A cluster is pair * split blocks, with the two of a pair side by
// side. Clusters take whole tiles in turn. In the last round the first few have all the tails, and
// the others a head each. So a block only ever waits for blocks that were started before it and
// that wait for none, however few SMs are free.
struct Share {
  __device__ explicit Share(const Params& params)
      : rank(rank_in_cluster()),
        side(rank & (params.plan.pair - 1)),
        part(rank >> (params.plan.pair - 1)) {}

  template <bool kManyJobs>
  __device__ Job first_job(const Params& params) const {
    Job job = kManyJobs ? job_of(params, at_place(params, cluster_index()))
                        : whole_tile(params, cluster_index());
    // Left to itself, the compiler would work these out only after the PDL wait.
    asm volatile(""
                 : "+r"(job.first_step), "+r"(job.first.batch), "+r"(job.first.m),
                   "+r"(job.first.n));
    return job;
  }

  __device__ Job next_job(const Params& params, const Job& job) const {
    return job_of(params, job.next);
  }

  // How many of a tile's squares this block adds up and stores.
  __device__ int squares(const Params& params) const {
    const int each = params.squares_per_block.value();
    return max(min(squares_per_tile(params.plan) - part * each, each), 0);
  }

  int rank;
  int side;  // within the pair
  int part;  // of K

 private:
  // The job of a place in the rounds.
  static __device__ uint32_t at_place(const Params& params, uint32_t place) {
    const uint32_t after_tails = params.first_tail + params.plan.tails.clusters;
    return place < after_tails ? place : place - after_tails + params.first_head;
  }

  __device__ Job whole_tile(const Params& params, uint32_t tile) const {
    const Plan& plan = params.plan;
    const TileIndex index = params.order[tile];
    const TileIndex first = {index.batch, min(index.m * plan.tokens, params.last_m),
                             min((index.n * plan.pair + side) * plan.weights(), params.last_n)};
    const int first_step = part * params.steps_per_part + min(part, params.longer_parts);
    return {first, first_step, first_step + params.steps_per_part + (part < params.longer_parts),
            tile};
  }

  __device__ Job job_of(const Params& params, uint32_t number) const {
    const Tails& tails = params.plan.tails;
    // A tile's first tail is at its end, and its head is what all of them leave.
    uint32_t tile = number, given_up = 0, next = at_place(params, number + params.plan.clusters);
    if (rarely(number >= params.first_tail)) {
      tile -= params.first_tail;
      given_up = params.tiles_with_tails.divide(tile) * tails.steps;
      tile += params.first_tail;
      next = number + tails.clusters < params.first_head ? number + tails.clusters : kNoJob;
    }
    Job job = whole_tile(params, tile);
    job.number = number;
    job.next = next < params.jobs ? next : kNoJob;
    job.end_step -= given_up;
    if (job.is_tail(params)) job.first_step = job.end_step - tails.steps;
    return job;
  }
};

// A consumer warp's place in its block.
struct Seat {
  __device__ Seat(int warp, int turns) : turn(turns > 1 ? warp / 4 : 0), slice(warp - 4 * turn) {}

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
