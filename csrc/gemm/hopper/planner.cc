#include "csrc/gemm/hopper/planner.h"

#include <algorithm>

#include "csrc/gemm/hopper/cost_model.h"

namespace flashinfer::gemm::hopper {
namespace {

constexpr int kMinStages = 3;
constexpr float kCyclesPerMicrosecond = 1800;

bool can_run(const Problem& p, const Plan& plan) {
  const int64_t blocks = tiling(p, plan).count() * plan.cluster_size();
  return plan.cluster_size() <= kMaxCluster && blocks <= INT32_MAX &&
         plan.split <= ceil_div(p.k, stage_layout(p.format, plan.tokens).k) &&
         !(plan.pair > 1 && widens_in_block(p.format, plan.tokens));
}

// Leaves out the kinds of plan that were never the fastest, and that the cost model does not know.
bool is_promising(const Problem& p, const Device& device, const Plan& plan) {
  const int64_t blocks = tiling(p, plan).count() * plan.cluster_size();
  const bool one_wave = blocks <= device.sm_count;
  const bool two_to_an_sm = plan.shares_sm && plan.split == 2 && blocks <= 2 * device.sm_count;
  if (plan.split > 1 && !one_wave && !two_to_an_sm) return false;
  if (plan.pair > 1) {
    const int weights = transposes(p.format, plan.tokens) ? p.m : p.n;
    const bool even = ceil_div(weights, plan.weights()) % 2 == 0;
    if (!even || p.m < 64 || plan.turns > 1 || plan.split > 2 || plan.shares_sm) return false;
  }
  if (!is_narrow(plan.tokens)) return true;
  // Behind the widening kernel, blocks that may share an SM do, and leave others idle.
  if (widens_first(p.format, plan.tokens)) return plan.shares_sm != one_wave;
  return plan.shares_sm || (one_wave && !widens_in_block(p.format, plan.tokens));
}

// Returns false if the shared memory does not hold enough stages, or not the inbox.
bool share_out_memory(const Problem& p, const Device& device, Plan& plan) {
  const int stage_bytes = stage_layout(p.format, plan.tokens).bytes(plan.weights());
  // Each block costs its SM 1 KB more than it asks for.
  const int limit = device.shared_bytes_per_block;
  const auto count_stages = [&] {
    const int room = (plan.shares_sm ? (limit - 1024) / 2 : limit) - kBarrierBytes -
                     epilogue_bytes(p.format, plan);
    return std::min(room / stage_bytes, kMaxStages) / plan.turns * plan.turns;
  };
  // An overlay costs next to nothing within a block, but in a cluster it takes another barrier.
  const bool overlay_pays =
      plan.split == 1 ? plan.tokens > 16 : plan.tokens >= 64 && count_stages() < 4 * plan.turns;
  plan.inbox_overlays_stages = !plan.stores_by_tma() && overlay_pays;
  plan.stages = count_stages();
  return plan.stages >= kMinStages &&
         (!plan.inbox_overlays_stages || inbox_bytes(plan) <= plan.stages * stage_bytes);
}

// Blocks that wait on memory for long end far apart. If the next kernel starts only as the slowest
// nears its end, its blocks double up on the SMs that are empty by then, and so on down the stream.
bool would_drift(const Problem& p, const Device& device, const Plan& plan, int blocks) {
  const float fill = float(blocks) / device.sm_count, time = memory_microseconds(p);
  if (!plan.shares_sm || fill <= 0.5f || fill > 1.0f) return false;
  return time > 25.0f ||
         (time > 8.0f && fill > 0.7f && plan.cluster_size() == 1 && !is_fp4(p.format));
}

// Decides how many blocks there are, and how this kernel overlaps with its neighbours in the
// stream.
void schedule(const Problem& p, const Device& device, Plan& plan) {
  const Tiling tiles = tiling(p, plan);
  const bool persistent = !is_narrow(plan.tokens) && plan.parts() == 1;
  plan.clusters =
      persistent ? std::min<int64_t>(tiles.count(), clusters_at_once(device, plan)) : tiles.count();
  const int blocks = plan.clusters * plan.cluster_size();

  const StageLayout stage = stage_layout(p.format, plan.tokens);
  const bool transposed = transposes(p.format, plan.tokens);
  const int b_bytes_per_step =
      transposed ? stage.slab_bytes / plan.pair : plan.weights() * stage.weight_row_bytes;
  const int64_t readers_of_b = transposed ? tiles.weights : tiles.tokens;
  // Up to here, all tiles that want the same part of B run at the same time.
  plan.read_once = p.m <= 1024;
  if (would_drift(p, device, plan, blocks)) {
    // A prefetch that early would only get in this kernel's way.
    plan.lead = ceil_div(p.k, stage.k);
    return;
  }
  // Blocks that wait for the same lines stay in step, so that their later requests are merged too.
  // With many readers, that is worth more than an early start.
  const int prefetch_bytes = !plan.shares_sm && readers_of_b > 2      ? 0
                             : widens_in_block(p.format, plan.tokens) ? 16 << 10
                                                                      : 128 << 10;
  plan.prefetch = prefetch_bytes / b_bytes_per_step;
  plan.pace = float(b_bytes_per_step) * std::min(blocks, device.sm_count) / readers_of_b /
              kMemoryBytesPerMicrosecond * kCyclesPerMicrosecond;
  plan.lead = plan.shares_sm && blocks > device.sm_count ? 0 : (32 << 10) / b_bytes_per_step;
}

}  // namespace

std::optional<Estimate> best_plan(const Problem& p, const Device& device, int tokens, int turns) {
  // Each of these would give another order of additions than the tiles for large M have.
  if (p.batch_invariant &&
      (turns > 1 || multiplies_fp8(p.format, tokens) != multiplies_fp8(p.format, 256))) {
    return std::nullopt;
  }
  // A few tokens are never copied, unless that is the price of batch invariance.
  if (widens_first(p.format, tokens) && p.m <= 16 && !p.batch_invariant) return std::nullopt;
  std::optional<Estimate> best;
  for (int split = 1; split <= (p.batch_invariant ? 1 : kMaxCluster); ++split) {
    for (int pair = 1; pair <= 2; ++pair) {
      for (const bool shares_sm : {true, false}) {
        if (shares_sm && !is_narrow(tokens)) continue;
        Plan plan{tokens, turns, split, pair, shares_sm};
        if (!can_run(p, plan) || !is_promising(p, device, plan) ||
            !share_out_memory(p, device, plan)) {
          continue;
        }
        const float time = estimate_microseconds(p, device, plan);
        if (!best || time < best->microseconds) best = Estimate{plan, time};
      }
    }
  }
  if (best) schedule(p, device, best->plan);
  return best;
}

}  // namespace flashinfer::gemm::hopper
