// How the portable kernel divides a problem among warps.
#pragma once

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm::portable {

// A warp advances along K by this much at a time.
constexpr int kStep = 128;

// What one warp computes: rows of B (weights) by rows of A (tokens).
struct WarpTile {
  int weights;
  int tokens;
};

constexpr WarpTile kWarpTiles[] = {{16, 8}, {32, 8}, {16, 16}, {32, 16}, {32, 32}};
constexpr int kWarpTileCount = sizeof(kWarpTiles) / sizeof(WarpTile);

// The registers of the largest tile leave room for only 8 warps.
FLASHINFER_HOST_DEVICE constexpr int max_warps(int tokens) { return tokens > 16 ? 8 : 16; }

struct Plan {
  int warp_tile;  // an index into kWarpTiles
  // A block's warps. Those along K take turns at steps; the others share operands through L1.
  int k_warps;
  int m_warps;
  int n_warps;
  int prefetch_steps;  // of each warp's weights, asked of L2 while the previous kernel still runs
};

cudaError_t run(const Problem& problem, const Plan& plan, const LaunchContext& context);

}  // namespace flashinfer::gemm::portable
