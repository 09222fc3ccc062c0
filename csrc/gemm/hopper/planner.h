// Chooses how the Hopper kernel runs a problem, by estimating the time of every way there is.
#pragma once

#include <optional>
#include <vector>

#include "csrc/gemm/hopper/cost_model.h"

namespace flashinfer::gemm::hopper {

// The tiles of one height and a range of widths. Each range is a tactic.
struct TileRange {
  const char* name;  // weights x the most tokens
  int turns;
  int min_tokens;
  int max_tokens;
};

constexpr TileRange kTiles[] = {
    {"hopper_64x16", 2, 8, 16},      {"hopper_64x32", 2, 32, 32},
    {"hopper_64x64", 2, 48, 64},     {"hopper_64x128", 2, 80, 128},
    {"hopper_128x16", 1, 8, 16},     {"hopper_128x32", 1, 32, 32},
    {"hopper_128x64", 1, 48, 64},    {"hopper_128x128", 1, 80, 128},
    {"hopper_128x192", 1, 144, 192}, {"hopper_128x256", 1, 208, 256},
};

struct Estimate {
  Plan plan;
  float microseconds;
};

// Every plan with such a tile that is worth an estimate. Each is ready to run.
std::vector<Estimate> candidate_plans(const Problem&, const Device&, TileRange);

// The first of those with the shortest estimate, or none if these tiles cannot run the problem.
std::optional<Estimate> best_plan(const Problem&, const Device&, TileRange);

}  // namespace flashinfer::gemm::hopper
