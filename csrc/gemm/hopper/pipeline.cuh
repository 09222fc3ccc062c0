// What a block's producers and consumers have in common: their share of the problem, and the ring
// of stages between them.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/plan.h"
#include "csrc/gemm/hopper/ptx.cuh"

namespace flashinfer::gemm::hopper {

// A position in the ring of stages.
class Ring {
 public:
  __device__ Ring(uint32_t shared, const Params& params)
      : shared_(shared),
        barriers_(shared + params.barriers_offset),
        stages_(params.plan.stages),
        stage_bytes_(params.stage_bytes) {}

  __device__ uint32_t stage() const { return shared_ + index_ * stage_bytes_; }
  __device__ Barrier full() const { return {barriers_ + 16 * index_}; }
  __device__ Barrier empty() const { return {barriers_ + 16 * index_ + 8}; }
  __device__ void wait_until_full() const { full().wait(parity_); }
  __device__ void wait_until_empty() const { empty().wait(parity_ ^ 1); }

  // By less than a lap.
  __device__ void advance(int count = 1) {
    index_ += count;
    if (index_ >= stages_) {
      index_ -= stages_;
      parity_ ^= 1;
    }
  }

 private:
  uint32_t shared_, barriers_;
  int stages_, stage_bytes_;
  int index_ = 0;
  uint32_t parity_ = 0;
};

// How a consumer warp hands a stage back. This is on its critical path, so there are no branches.
struct Release {
  // Each lane, once it has read the stage's floats, if there are any. `stage` would do, but
  // racecheck does not take one lane's word for the others.
  __device__ void floats() const { empty.arrive(); }

  // Both blocks of a pair write into a stage, so both hear that it is free.
  __device__ void stage() const {
    const int lane = threadIdx.x % 32;
    __syncwarp();
    if (lane < pair && empty.address) empty.arrive_in_block(rank ^ lane);
  }

  Barrier empty;  // 0 for no stage
  int pair;
  int rank;
};

// A block's share of the problem: some tiles, and the same steps along K of each. A cluster is
// pair * split blocks, with the two of a pair side by side.
struct Share {
  __device__ Share(const Params& params, int step_k) {
    const Plan& plan = params.plan;
    const uint32_t steps = ceil_div(uint32_t(params.problem.k), uint32_t(step_k));
    first_tile = cluster_index();
    rank = rank_in_cluster();
    side = rank & (plan.pair - 1);
    part = rank >> (plan.pair - 1);
    first_step = steps * part / plan.split;
    end_step = steps * (part + 1) / plan.split;
  }

  // The first token and the first weight of a tile.
  __device__ TileIndex origin(const Params& params, uint32_t tile) const {
    const Plan& plan = params.plan;
    const TileIndex index = params.order[tile];
    return {index.batch, min(index.m * plan.tokens, params.last_m),
            min((index.n * plan.pair + side) * plan.weights(), params.last_n)};
  }

  uint32_t first_tile;
  int rank;
  int side;  // within the pair
  int part;  // of K
  int first_step, end_step;
};

// A consumer warp's place in its block.
struct Seat {
  __device__ Seat(int warp, int turns) : turn(turns > 1 ? warp / 4 : 0), slice(warp - 4 * turn) {}

  // The upper of the two weights of the tile that this thread has sums for; the lower is 8 on.
  __device__ int upper_weight() const { return 16 * slice + threadIdx.x % 32 / 4; }

  int turn;
  int slice;  // of 16 weights
};

// Where a weight's four scales lie in an atom. TMA puts shuffled values back in order, but not
// these.
__device__ __forceinline__ uint32_t place_in_atom(const Problem& p, uint32_t weight) {
  const uint32_t row = p.b_layout == WeightLayout::kShuffled ? shuffled_row(weight) : weight;
  return scale_index(SfLayout::k128x4, row % 128, 0, 4);
}

}  // namespace flashinfer::gemm::hopper
