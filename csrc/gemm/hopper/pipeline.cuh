// What a block's producers and consumers have in common: their share of the problem, and the ring
// of stages between them.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/plan.h"
#include "csrc/gemm/hopper/ptx.cuh"

namespace flashinfer::gemm::hopper {

__device__ __forceinline__ Barrier named_barrier(const Params& params, uint32_t shared,
                                                 NamedBarrier name) {
  return {shared + params.barriers_offset + 8 * (2 * kMaxStages + name)};
}

// A position in the ring of stages. It keeps addresses, not an index, so that a step starts with no
// arithmetic.
class Ring {
 public:
  __device__ Ring(uint32_t shared, const Params& params)
      : stage_(shared),
        barriers_(shared + params.barriers_offset),
        end_(barriers_ + 16 * params.plan.stages),
        stages_(params.plan.stages),
        stage_bytes_(params.stage_bytes) {}

  __device__ uint32_t stage() const { return stage_; }
  __device__ Barrier full() const { return {barriers_}; }
  __device__ Barrier empty() const { return {barriers_ + 8}; }
  __device__ void wait_until_full() const { full().wait(parity_); }
  __device__ uint32_t is_full() const { return full().has_completed(parity_); }
  __device__ void wait_until_empty() const { empty().wait(parity_ ^ 1); }

  // By less than a lap.
  __device__ void advance(int count = 1) {
    stage_ += count * stage_bytes_;
    barriers_ += count * 16;
    if (barriers_ >= end_) {
      stage_ -= stages_ * stage_bytes_;
      barriers_ -= stages_ * 16;
      parity_ ^= 1;
    }
  }

 private:
  uint32_t stage_, barriers_, end_;
  int stages_, stage_bytes_;
  uint32_t parity_ = 0;
};

// A block's share of the problem: some tiles, and the same steps along K of each. A cluster is
// pair * split blocks, with the two of a pair side by side.
struct Share {
  __device__ explicit Share(const Params& params) {
    const Plan& plan = params.plan;
    first_tile = cluster_index();
    rank = rank_in_cluster();
    side = rank & (plan.pair - 1);
    part = rank >> (plan.pair - 1);
    first_step = part * params.steps_per_part + min(part, params.longer_parts);
    end_step = first_step + params.steps_per_part + (part < params.longer_parts);
    first = origin(params, first_tile);
    // Left to itself, the compiler would work these out only after the PDL wait.
    asm volatile("" : "+r"(first_step), "+r"(first.batch), "+r"(first.m), "+r"(first.n));
  }

  // The first token and the first weight of a tile.
  __device__ TileIndex origin(const Params& params, uint32_t tile) const {
    const Plan& plan = params.plan;
    const TileIndex index = params.order[tile];
    return {index.batch, min(index.m * plan.tokens, params.last_m),
            min((index.n * plan.pair + side) * plan.weights(), params.last_n)};
  }

  // How many of a tile's squares this block adds up and stores.
  __device__ int squares(const Params& params) const {
    const int each = params.squares_per_block.value();
    return max(min(squares_per_tile(params.plan) - part * each, each), 0);
  }

  uint32_t first_tile;
  TileIndex first;  // its origin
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

// A consumer warp's way round the ring. All of this is on its critical path.
class Reader {
 public:
  __device__ Reader(Ring ring, const Plan& plan, const Share& share, Seat seat)
      : ring_(ring), turns_(plan.turns), pair_(plan.pair), rank_(share.rank) {
    ring_.advance(seat.turn);
  }

  // Waits for the warp's next stage, and returns its address.
  __device__ uint32_t acquire() {
    if (!next_is_full_) ring_.wait_until_full();
    next_is_full_ = false;
    const uint32_t stage = ring_.stage();
    previous_ = current_;
    current_ = ring_.empty();
    ring_.advance(turns_);
    return stage;
  }

  // Called while the tensor cores work, this usually leaves `acquire` with nothing to wait for.
  __device__ void look_ahead() { next_is_full_ = ring_.is_full(); }

  // Each lane, once it has read the stage's floats, if there are any. `release` would do, but
  // racecheck does not take one lane's word for the others.
  __device__ void release_floats() const { current_.arrive(); }

  __device__ void release() const { release(current_, true); }
  __device__ void release_previous() const { release(previous_, previous_.address); }

  // For the end of a tile whose stages went by `release_previous`.
  __device__ void catch_up() {
    release(current_, current_.address);
    current_ = {0};
  }

 private:
  // Both blocks of a pair write into a stage, so both hear that it is free.
  __device__ void release(Barrier empty, bool held) const {
    const int lane = threadIdx.x % 32;
    __syncwarp();
    if (lane < pair_ && held) empty.arrive_in_block(rank_ ^ lane);
  }

  Ring ring_;
  int turns_, pair_, rank_;
  Barrier current_{0}, previous_{0};  // 0 for no stage
  uint32_t next_is_full_ = false;
};

// Where a weight's four scales lie in an atom. TMA puts shuffled values back in order, but not
// these.
__device__ __forceinline__ uint32_t place_in_atom(const Problem& p, uint32_t weight) {
  const uint32_t row = p.b_layout == WeightLayout::kShuffled ? shuffled_row(weight) : weight;
  return scale_index(SfLayout::k128x4, row % 128, 0, 4);
}

}  // namespace flashinfer::gemm::hopper
