#include "csrc/gemm/pipelined/tactics.h"

namespace flashinfer::gemm {

constexpr pipelined::Cores kCores = pipelined::Cores::k16Bit;

const std::vector<Tactic>& module_tactics() { return pipelined::tactics<kCores>(); }

int default_tactic(const Problem& p, const Device& device) {
  return pipelined::default_width(p, kCores, device);
}

const char* why_declined(const Problem& p, const Device&) {
  return pipelined::why_no_default(p, kCores);
}

}  // namespace flashinfer::gemm
