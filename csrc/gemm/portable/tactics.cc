// The portable module's tactics, one per warp tile, and the choice among them.
#include <algorithm>

#include "csrc/gemm/portable/plan.h"

namespace flashinfer::gemm {
namespace {

using portable::kStep;
using portable::kWarpTiles;
using portable::Plan;

// In the order of kWarpTiles.
enum Tile { k16x8, k32x8, k16x16, k32x16, k32x32 };

int64_t warp_tiles(const Problem& p, int tile) {
  return int64_t{p.batch} * ceil_div(int64_t{p.m}, kWarpTiles[tile].tokens) *
         ceil_div(int64_t{p.n}, kWarpTiles[tile].weights);
}

Plan make_plan(const Problem& p, const Device& device, int tile) {
  const int steps = ceil_div(p.k, kStep);
  const int tokens = kWarpTiles[tile].tokens;
  Plan plan{tile, 1, 1, 1, 0};

  // Split K until every SM has about 8 warps, while each warp keeps the two steps that it loads at
  // once. The split is all that decides the order of additions.
  const int64_t wanted = p.batch_invariant ? 4 : ceil_div(7 * device.sm_count, warp_tiles(p, tile));
  const int limit = std::min(portable::max_warps(tokens), steps / 2);
  while (plan.k_warps < wanted && 2 * plan.k_warps <= limit) plan.k_warps *= 2;

  const int spare = std::max(8 / plan.k_warps, 1);
  while (plan.m_warps < std::min(spare, 4) && plan.m_warps * tokens < p.m) plan.m_warps *= 2;
  plan.n_warps = spare / plan.m_warps;
  plan.prefetch_steps = p.m <= tokens ? 1 : 0;
  return plan;
}

template <Tile kTile>
Tactic tactic(const char* name) {
  return {name, [](const Problem&, const Device&) { return true; },
          [](const Problem&, const Device&) { return size_t{0}; },
          [](const Problem& p, const Device& device, const LaunchContext& context) {
            return portable::run(p, make_plan(p, device, kTile), context);
          }};
}

}  // namespace

const std::vector<Tactic>& module_tactics() {
  static const std::vector<Tactic> tactics = {
      tactic<k16x8>("portable_16x8"),   tactic<k32x8>("portable_32x8"),
      tactic<k16x16>("portable_16x16"), tactic<k32x16>("portable_32x16"),
      tactic<k32x32>("portable_32x32"),
  };
  return tactics;
}

int default_tactic(const Problem& p, const Device& device) {
  if (p.m > 16) return k32x32;
  // The wider tile reads the tokens half as often, but may leave SMs idle.
  const Tile narrow = p.m <= 8 ? k16x8 : k16x16, wide = p.m <= 8 ? k32x8 : k32x16;
  return 4 * warp_tiles(p, wide) >= 3 * device.sm_count ? wide : narrow;
}

}  // namespace flashinfer::gemm
