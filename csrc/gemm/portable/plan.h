// How the portable kernel divides a problem among warps.
#pragma once

#include <algorithm>

#include "csrc/gemm/shards.h"
#include "csrc/gemm/tile_grid.h"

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

// Each tile costs compile time, so only this one takes every problem. Odd rows are rare.
constexpr int kGeneralTile = 3;

// The pipelined kernel is the faster one for more than 8 tokens of 16 bits.
constexpr bool has_tile(Format format, int tile) {
  return tile == kGeneralTile || kWarpTiles[tile].tokens <= 8 || tokens_of(format).bits < 16;
}

inline bool takes(const Problem& p, int tile) {
  return p.has_odd_rows() ? tile == kGeneralTile : has_tile(p.format, tile);
}

// The registers of the largest tile leave room for only 8 warps.
FLASHINFER_HOST_DEVICE constexpr int max_warps(int tokens) { return tokens > 16 ? 8 : 16; }

struct Plan {
  int warp_tile;  // an index into kWarpTiles
  // A block's warps. Those along K take turns at steps; the others share operands through L1.
  int k_warps;
  int m_warps;
  int n_warps;
  int prefetch_steps;  // of each warp's weights, asked of L2 while the previous kernel still runs

  int warps() const { return k_warps * m_warps * n_warps; }
};

// A warp's sums in shared memory are [token][weight], padded against bank conflicts.
FLASHINFER_HOST_DEVICE constexpr int sums_pitch(int weights) { return weights + 4; }

inline size_t shared_bytes(const Plan& plan) {
  const WarpTile tile = kWarpTiles[plan.warp_tile];
  return plan.warps() * tile.tokens * sums_pitch(tile.weights) * sizeof(float);
}

// Whether a warp takes weights 32 rows apart, whose scales the 128x4 layout keeps together.
constexpr bool has_strided_rows(Format format) { return weights_of(format).has_swizzled_scales(); }

inline int64_t warp_tiles(const Problem& p, int tile) {
  return strips(p, kWarpTiles[tile].tokens) * ceil_div(int64_t{p.n}, kWarpTiles[tile].weights);
}

inline Plan make_plan(const Problem& p, const Device& device, int tile) {
  const int steps = ceil_div(p.k, kStep);
  const int tokens = kWarpTiles[tile].tokens;
  Plan plan{tile, 1, 1, 1, 0};

  // Split K until every SM has about 8 warps, while each warp keeps the two steps that it loads at
  // once. The split is all that decides the order of additions.
  const int64_t wanted = p.batch_invariant ? 4 : ceil_div(7 * device.sm_count, warp_tiles(p, tile));
  const int limit = std::min(max_warps(tokens), steps / 2);
  while (plan.k_warps < wanted && 2 * plan.k_warps <= limit) plan.k_warps *= 2;

  const int spare = std::max(8 / plan.k_warps, 1);
  while (plan.m_warps < std::min(spare, 4) && plan.m_warps * tokens < typical_rows(p))
    plan.m_warps *= 2;
  plan.n_warps = spare / plan.m_warps;
  plan.prefetch_steps = p.m <= tokens && !p.is_grouped() ? 1 : 0;
  return plan;
}

struct Kernel {
  struct Params {
    const Problem& problem;
    Plan plan;
  };
  static constexpr int kShards = 3;

  template <Format kFormat>
  static cudaError_t launch(const Params&, const LaunchContext&);
};

}  // namespace flashinfer::gemm::portable
