// Chooses the pipelined kernel's plan from a problem and the device's resources.
#pragma once

#include <optional>
#include <vector>

#include "csrc/gemm/pipelined/plan.h"

namespace flashinfer::gemm::pipelined {

// Why the kernels of these tensor cores cannot take the problem, or null if they can.
const char* why_not(const Problem& problem, Cores cores);

// The same, or why a later module is the faster choice.
const char* why_no_default(const Problem& problem, Cores cores);

// How many blocks of the plan an SM holds at once.
int resident_blocks(Format format, Cores cores, const Plan& plan, const Device& device);

// The plans of one of kWidths that fit the device.
std::vector<Plan> plans_of_width(const Problem& problem, Cores cores, const Device& device,
                                 int width);

// The estimated time of a plan, in cycles of an SM.
double estimate(const Problem& problem, Cores cores, const Device& device, const Plan& plan);

// The plan of this width with the shortest estimate.
std::optional<Plan> best_plan(const Problem& problem, Cores cores, const Device& device, int width);

// The index in kWidths of the best plan of all, or kNoTactic to leave the problem to a later
// module.
int default_width(const Problem& problem, Cores cores, const Device& device);

}  // namespace flashinfer::gemm::pipelined
