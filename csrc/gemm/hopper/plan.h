// How the Hopper kernel divides a problem among blocks, and what it is launched with.
#pragma once

#include <cuda.h>

#include "csrc/gemm/hopper/stage.h"
#include "csrc/gemm/problem.h"
#include "csrc/gemm/tile_order.h"

namespace flashinfer::gemm::hopper {

constexpr int kMaxStages = 16;
constexpr int kMaxCluster = 8;
constexpr int kMinTmaStoreTokens = 64;

// The consumers are a block's first two warpgroups. Each warp has 16 of the tile's weights.
constexpr int kConsumerWarps = 8;

struct Plan {
  int tokens;  // one of kTileTokens
  // 1: each warpgroup has half of the tile's weights. 2: the tile has half as many weights, which
  // doubles the number of blocks, and the warpgroups take turns at steps.
  int turns;
  int split;         // blocks of a cluster that share out K; at most the number of steps
  int pair;          // 1, or 2 neighbouring tiles that each load half of the tokens for both
  bool shares_sm;    // narrow tiles only: a block takes no more than half of the shared memory
  int stages = 0;    // at least 3, and a multiple of `turns`
  int clusters = 0;  // in the grid; fewer than the tiles only if they are wide and K is in one part
  int prefetch = 0;  // steps of B asked of L2 while the previous kernel still runs
  int pace = 0;      // cycles from one of those to the next
  int lead = 0;      // steps before a block's last load at which the next kernel may start
  bool read_once = false;  // B's lines are to leave L2 first
  // This leaves room for more stages, but all blocks must be done with theirs before any can send.
  bool inbox_overlays_stages = false;

  FLASHINFER_HOST_DEVICE constexpr int weights() const { return kTileWeights >> (turns - 1); }
  FLASHINFER_HOST_DEVICE constexpr int parts() const { return turns * split; }  // of K
  FLASHINFER_HOST_DEVICE constexpr int cluster_size() const { return pair * split; }
  FLASHINFER_HOST_DEVICE constexpr bool syncs_cluster_to_exchange() const {
    return inbox_overlays_stages && split > 1;
  }
  // Other tiles go through an exchange of their sums.
  FLASHINFER_HOST_DEVICE constexpr bool stores_by_tma() const {
    return tokens >= kMinTmaStoreTokens && parts() == 1;
  }
};

// The tokens that a store by TMA takes at a time. Taking half of them makes the consumers wait, but
// the largest MXFP8 tile needs the room for a fourth stage.
FLASHINFER_HOST_DEVICE constexpr int buffered_tokens(Format format, int tokens) {
  return format == Format::kMxfp8 && tokens == 256 ? 128 : tokens;
}

// A transposed tile is stored in boxes of whole lines, if those divide it.
FLASHINFER_HOST_DEVICE constexpr int transposed_box_width(int tokens) {
  return tokens % 64 ? 32 : 64;
}

// The unit of an exchange is the square: one part of the sums of 16 weights and 16 tokens.
constexpr int kSquareBytes = 16 * 16 * 4;

FLASHINFER_HOST_DEVICE constexpr int squares_per_tile(const Plan& plan) {
  return plan.weights() * plan.tokens / (16 * 16);
}

constexpr int squares_per_block(const Plan& plan) {
  return ceil_div(squares_per_tile(plan), plan.split);
}

constexpr int inbox_bytes(const Plan& plan) {
  return squares_per_block(plan) * plan.parts() * kSquareBytes;
}

// Shared memory holds the stages, then a buffer for the epilogue, then the barriers.
constexpr int epilogue_bytes(Format format, const Plan& plan) {
  if (plan.stores_by_tma()) return buffered_tokens(format, plan.tokens) * kTileWeights * 2;
  return plan.inbox_overlays_stages ? 0 : inbox_bytes(plan);
}

// These follow the two barriers of each stage.
enum NamedBarrier { kLoadsBegun, kSumsArrived, kNamedBarriers };
constexpr int kBarrierBytes = (2 * kMaxStages + kNamedBarriers) * 8;

// How many clusters it takes to cover the tokens, the weights and the batches.
struct Tiling {
  int64_t tokens;
  int64_t weights;
  int64_t batches;

  int64_t count() const { return tokens * weights * batches; }
};

inline Tiling tiling(const Problem& p, const Plan& plan) {
  const bool transposed = transposes(p.format, plan.tokens);
  return {ceil_div(transposed ? p.n : p.m, plan.tokens),
          ceil_div(transposed ? p.m : p.n, plan.weights() * plan.pair), p.batch};
}

struct Params {
  CUtensorMap weights;
  CUtensorMap weight_scales;
  CUtensorMap tokens;
  CUtensorMap out;
  Problem problem;  // with A and B, and M and N, exchanged if the tile is transposed
  Plan plan;
  TileOrder order;
  // TMA is slow to fill in rows that do not exist. Where scales allow it, a tile that would stick
  // out starts here instead, and repeats part of its neighbour's work.
  int last_m;
  int last_n;
  int token_rows;  // that one block loads
  int tma_bytes;   // that arrive in a stage
  int stage_bytes;
  int steps_per_part;  // of K, and one more in the first `longer_parts`
  int longer_parts;
  Divisor squares_per_block;
  int inbox_offset;
  int barriers_offset;
};

// Widened tokens are [M, this], in the order of csrc/gemm/widen.cuh.
FLASHINFER_HOST_DEVICE constexpr int64_t widened_row_length(int k) {
  return round_up(int64_t{k}, 64);
}

cudaError_t run(const Problem&, const Device&, const Plan&, const LaunchContext&);

// The parts of `run` that are CUDA.
cudaError_t launch_widen_tokens(const Problem&, const LaunchContext&);
cudaError_t launch_fp8(const Params&, const LaunchContext&);
cudaError_t launch_mx(const Params&, const LaunchContext&);
cudaError_t launch_nvfp4(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
