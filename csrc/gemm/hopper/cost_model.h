// Estimates how long the Hopper kernel takes with a plan.
#pragma once

#include "csrc/gemm/hopper/plan.h"

namespace flashinfer::gemm::hopper {

constexpr float kMemoryBytesPerMicrosecond = 3.05e6f;

// How many clusters run at once if each block has an SM to itself.
int clusters_at_once(const Device&, const Plan&);

// What it takes just to read B.
float memory_microseconds(const Problem&);

// The steps in each of the plan's tails that have them arrive as their heads end.
int balanced_tail_steps(const Problem&, const Device&, const Plan&);

// Only good enough to rank plans: it is within about a tenth of the time on an H100.
float estimate_microseconds(const Problem&, const Device&, const Plan&);

}  // namespace flashinfer::gemm::hopper
