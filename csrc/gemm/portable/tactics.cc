// The portable module's tactics, one per warp tile, and the choice among them.
#include "csrc/gemm/portable/plan.h"

namespace flashinfer::gemm {
namespace {

using portable::make_plan;
using portable::warp_tiles;

// In the order of kWarpTiles.
enum Tile { k16x8, k32x8, k16x16, k32x16, k32x32 };

template <Tile kTile>
Tactic tactic(const char* name) {
  return {name, [](const Problem& p, const Device&) { return portable::takes(p, kTile); },
          [](const Problem&, const Device&) { return size_t{0}; },
          [](const Problem& p, const Device& device, const LaunchContext& context) {
            return launch_format<portable::Kernel>(p.format, {p, make_plan(p, device, kTile)},
                                                   context);
          }};
}

Tile fastest_tile(const Problem& p, const Device& device) {
  const int m = typical_rows(p);
  if (m > 16) return k32x32;
  // The wider tile reads the tokens half as often, but may leave SMs idle.
  const Tile narrow = m <= 8 ? k16x8 : k16x16, wide = m <= 8 ? k32x8 : k32x16;
  return 4 * warp_tiles(p, wide) >= 3 * device.sm_count ? wide : narrow;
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
  const Tile tile = fastest_tile(p, device);
  return portable::takes(p, tile) ? tile : portable::kGeneralTile;
}

}  // namespace flashinfer::gemm
