// mma.sync kernels for the 12.0 family.
#include "csrc/gemm/blackwell/adapter.cuh"

namespace flashinfer::gemm {
namespace blackwell {

struct Sm120 {
  using Arch = cutlass::arch::Sm120;
  using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
  using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
  static constexpr int kSharedBytes = 99 << 10;
  static constexpr int kPaddingBytes = 0;
};

template <Format kFormat, typename Schedule>
using Gemm = Adapter<Sm120, kFormat, cute::Shape<cute::_128, cute::_128, cute::_128>, Schedule>;

}  // namespace blackwell

const std::vector<Tactic>& module_tactics() {
  using namespace cutlass::gemm;
  using blackwell::Gemm;
  static const std::vector<Tactic> tactics = {
      Gemm<Format::kNvfp4, KernelTmaWarpSpecializedNvf4Sm120>::tactic("sm120_nvfp4"),
      Gemm<Format::kMxfp4, KernelTmaWarpSpecializedMxf4Sm120>::tactic("sm120_mxfp4"),
      Gemm<Format::kMxfp8, KernelTmaWarpSpecializedMxf8f6f4Sm120>::tactic("sm120_mxfp8"),
      Gemm<Format::kFp8Groupwise, KernelTmaWarpSpecializedBlockwiseCooperativeSm120>::tactic(
          "sm120_fp8_groupwise"),
      Gemm<Format::kFp8, KernelTmaWarpSpecializedCooperative>::tactic("sm120_fp8"),
  };
  return tactics;
}

const char* why_declined(const Problem& problem, const Device& device) {
  return blackwell::why_not_default(module_tactics(), problem, device);
}

int default_tactic(const Problem& problem, const Device& device) {
  if (why_declined(problem, device)) return kNoTactic;
  return blackwell::first_supporting(module_tactics(), problem, device);
}

}  // namespace flashinfer::gemm
