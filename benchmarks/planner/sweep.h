// Times plans of the Hopper kernel on the current GPU.
#pragma once

#include "benchmarks/planner/timings.h"

namespace flashinfer::gemm::hopper {

// Draws this many seeded problems, and times the most promising plans of each and a few others.
// Throws if CUDA fails.
Timings sweep(int problems);

}  // namespace flashinfer::gemm::hopper
