// Chooses how the Hopper kernel runs a problem, by estimating the time of every way there is.
#pragma once

#include <optional>

#include "csrc/gemm/hopper/plan.h"

namespace flashinfer::gemm::hopper {

struct Estimate {
  Plan plan;
  float microseconds;
};

// The best plan with these `tokens` and `turns`, or none if they cannot run the problem.
std::optional<Estimate> best_plan(const Problem&, const Device&, int tokens, int turns);

}  // namespace flashinfer::gemm::hopper
