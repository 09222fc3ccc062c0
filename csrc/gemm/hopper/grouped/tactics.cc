// The grouped Hopper module's tactics, one for each size of block.
#include "csrc/gemm/hopper/grouped/plan.h"

namespace flashinfer::gemm {
namespace {

using hopper::grouped::Block;
using hopper::grouped::plan_for;

template <Block kBlock>
Tactic tactic(const char* name) {
  return {name,
          [](const Problem& p, const Device& device) {
            return plan_for(p, {}, device, kBlock).has_value();
          },
          [](const Problem& p, const Device& device) {
            return workspace_bytes(p, plan_for(p, {}, device, kBlock).value());
          },
          [](const Problem& p, const Device& device, const LaunchContext& context) {
            return run(p, {}, device, plan_for(p, {}, device, kBlock).value(), context);
          }};
}

}  // namespace

// In the order of `Block`.
const std::vector<Tactic>& module_tactics() {
  static const std::vector<Tactic> tactics = {tactic<Block::kSmall>("hopper_grouped_256x32"),
                                              tactic<Block::kLarge>("hopper_grouped_256x160")};
  return tactics;
}

const char* why_declined(const Problem& p, const Device&) {
  return hopper::grouped::why_not(p, {});
}

int default_tactic(const Problem& p, const Device& device) {
  const Block block = hopper::grouped::block_for(p);
  return plan_for(p, {}, device, block) ? static_cast<int>(block) : kNoTactic;
}

}  // namespace flashinfer::gemm
