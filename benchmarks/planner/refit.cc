// Refits the Hopper planner, and rewrites its constants in the checkout.
//
//   refit TIMINGS          fits to that file
//   refit TIMINGS --sweep  first times the present GPU, into that file
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "benchmarks/planner/fit.h"
#include "benchmarks/planner/sweep.h"

namespace flashinfer::gemm::hopper {
namespace {

constexpr char kHeader[] = "csrc/gemm/hopper/cost_constants.h";
constexpr int kProblems = 910;
constexpr int kRounds = 30;

void save(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text).flush()) throw std::runtime_error("cannot write " + path);
}

void refit(const std::string& path, bool sweeps) {
  // Bazel runs a program elsewhere, and names the checkout in this variable.
  if (const char* root = std::getenv("BUILD_WORKSPACE_DIRECTORY"))
    std::filesystem::current_path(root);
  std::ostringstream header;
  if (!(header << std::ifstream(kHeader).rdbuf()))
    throw std::runtime_error(std::string("cannot read ") + kHeader);
  if (sweeps) {
    std::ostringstream text;
    write_timings(text, sweep(kProblems));
    save(path, text.str());
  }

  std::ifstream file(path);
  const auto [training, held_out] = split(read_timings(file));
  if (training.problems.empty()) throw std::runtime_error(path + " has too few problems");
  const CostConstants fitted = fit(training, kCostConstants, kRounds);
  const Regret before = regret(held_out, kCostConstants), after = regret(held_out, fitted);
  std::printf(
      "Regret on %zu held-out problems: mean %.2f%% and worst %.0f%% before, %.2f%% and %.0f%% "
      "after.\n",
      held_out.problems.size(), 100 * before.mean, 100 * before.worst, 100 * after.mean,
      100 * after.worst);
  if (after.mean < before.mean) save(kHeader, with_constants(header.str(), fitted));
  std::printf("%s %s.\n", after.mean < before.mean ? "Rewrote" : "Kept", kHeader);
}

}  // namespace
}  // namespace flashinfer::gemm::hopper

int main(int count, char** arguments) try {
  const bool sweeps = count == 3 && arguments[2] == std::string("--sweep");
  if ((count != 2 && !sweeps) || arguments[1][0] == '-')
    throw std::runtime_error("usage: refit TIMINGS [--sweep]");
  flashinfer::gemm::hopper::refit(arguments[1], sweeps);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
