// Chooses how the Hopper kernel runs a problem, by estimating the time of every way there is.
#pragma once

#include <optional>

#include "csrc/gemm/hopper/plan.h"

namespace flashinfer::gemm::hopper {

// The tiles of one height and a range of widths.
struct TileRange {
  int turns;
  int min_tokens;
  int max_tokens;
};

struct Estimate {
  Plan plan;
  float microseconds;
};

// The best plan with such a tile, or none if they cannot run the problem.
std::optional<Estimate> best_plan(const Problem&, const Device&, TileRange);

}  // namespace flashinfer::gemm::hopper
