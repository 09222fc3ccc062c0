// NVFP4 on the MMA that only 10.3 has, which takes 96 values of K in the time of the family's 64.
#include "csrc/common/scale_layout.h"
#include "csrc/gemm/blackwell/adapter.cuh"

namespace flashinfer::gemm {
namespace blackwell {

struct Sm103 {
  using Arch = cutlass::arch::Sm103;
  using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
  using EpilogueSchedule = cutlass::epilogue::NoSmemWarpSpecialized2Sm;
  static constexpr int kSharedBytes = 227 << 10;
  static constexpr int kPaddingBytes = 1024;
};

constexpr int kTileSide = 256;
constexpr int kTileK = 768;

using Nvfp4 = Adapter<Sm103, Format::kNvfp4,
                      cute::Shape<cute::Int<kTileSide>, cute::Int<kTileSide>, cute::Int<kTileK>>,
                      cutlass::gemm::KernelTmaWarpSpecialized2SmBlockScaledMxNvf4UltraVs16Sm103,
                      cute::tuple<cutlass::float_e2m1_t, cutlass::float_ue4m3_t>>;

}  // namespace blackwell

const std::vector<Tactic>& module_tactics() {
  static const std::vector<Tactic> tactics = {blackwell::Nvfp4::tactic("sm103_nvfp4")};
  return tactics;
}

// The faster MMA gains only if arithmetic is the limit, every pair of SMs has a tile, and little of
// the last step along K is empty.
const char* why_declined(const Problem& p, const Device& device) {
  if (const char* reason = blackwell::why_not_default(module_tactics(), p, device)) return reason;
  using blackwell::kTileK, blackwell::kTileSide;
  const int64_t tiles = ceil_div(int64_t{p.m}, kTileSide) * ceil_div(int64_t{p.n}, kTileSide);
  if (std::min(p.m, p.n) < 4 * kTileSide || 2 * tiles < device.sm_count) {
    return "M or N is too small for its tiles";
  }
  const bool fills_steps = 8 * round_up(int64_t{p.k}, kTileK) <= 9 * int64_t{p.k};
  return fills_steps ? nullptr : "K is too far below a multiple of 768";
}

int default_tactic(const Problem& problem, const Device& device) {
  return why_declined(problem, device) ? kNoTactic : 0;
}

}  // namespace flashinfer::gemm
