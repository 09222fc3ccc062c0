// Estimates how long the Hopper kernel takes with a plan.
#pragma once

#include "csrc/gemm/hopper/cost_constants.h"
#include "csrc/gemm/hopper/plan.h"

namespace flashinfer::gemm::hopper {

// The rate at which a kernel can read memory.
float memory_bytes_per_microsecond(const Device&);

// How many clusters run at once if each block has an SM to itself.
int clusters_at_once(const Device&, const Plan&);

// What it takes just to read B.
float memory_microseconds(const Problem&, const Device&);

// The steps in each of the plan's tails that have them arrive as their heads end.
int balanced_tail_steps(const Problem&, const Device&, const Plan&);

// Only good enough to rank plans. The fitter passes other constants.
float estimate_microseconds(const Problem&, const Device&, const Plan&,
                            const CostConstants& = kCostConstants);

}  // namespace flashinfer::gemm::hopper
