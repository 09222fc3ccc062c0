// How the Hopper kernel divides a problem among blocks, and what it is launched with.
#pragma once

#include <cuda.h>

#include "csrc/gemm/hopper/stage.h"
#include "csrc/gemm/problem.h"
#include "csrc/gemm/tile_order.h"

namespace flashinfer::gemm::hopper {

constexpr int kMaxStages = 16;
constexpr int kMaxCluster = 8;

// The consumers are a block's first two warpgroups. Each warp has 16 of the tile's weights.
constexpr int kConsumerWarps = 8;

struct Plan {
  int tokens;  // one of kTileTokens
  // 1: each warpgroup has half of the tile's weights. 2, for narrow tiles: the tile has half as
  // many weights, which doubles the number of blocks, and the warpgroups take turns at steps.
  int turns;
  int split;         // blocks of a cluster that share out K; at most the number of steps
  int pair;          // 1, or 2 neighbouring tiles that each load half of the tokens for both
  int stages = 0;    // at least 3, and a multiple of `turns`
  int clusters = 0;  // in the grid; fewer than the tiles only if they are wide and K is not split
  int prefetch = 0;  // steps of B asked of L2 while the previous kernel still runs
  int lead = 0;      // steps before a block's last load at which the next kernel may start
  bool read_once = false;  // B's lines are to leave L2 first
  bool tma_store = false;  // only if `turns` and `split` are 1

  FLASHINFER_HOST_DEVICE constexpr int weights() const { return kTileWeights >> (turns - 1); }
};

// Shared memory holds the stages, then a buffer for the epilogue, then the barriers.
constexpr int epilogue_bytes(const Plan& plan) {
  if (plan.tma_store) return plan.tokens * kTileWeights * 2;
  const int senders = plan.turns * plan.split - 1;
  return ceil_div(kConsumerWarps / plan.turns, plan.split) * senders * 16 * plan.tokens * 4;
}

constexpr int kBarrierBytes = (2 * kMaxStages + kConsumerWarps) * 8;

inline TileOrder tile_order(const Problem& p, const Plan& plan) {
  const bool transposed = transposes(p.format, plan.tokens);
  const uint32_t m = transposed ? p.n : p.m, n = transposed ? p.m : p.n;
  return {ceil_div(m, uint32_t(plan.tokens)), ceil_div(n, uint32_t(plan.weights() * plan.pair)),
          uint32_t(p.batch), uint32_t(2048 / plan.tokens)};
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
cudaError_t launch_block_scaled(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
