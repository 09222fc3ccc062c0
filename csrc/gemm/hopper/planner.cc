#include "csrc/gemm/hopper/planner.h"

#include <algorithm>

#include "csrc/gemm/hopper/cost_model.h"

namespace flashinfer::gemm::hopper {
namespace {

constexpr int kMinStages = 3;
constexpr float kCyclesPerMicrosecond = 1800;

bool can_take_width(const Problem& p, int tokens) {
  if (!is_width(p.format, tokens) || (tokens == 8 && p.m > 8)) return false;
  const bool e5m2 = p.a.type == Fp8Type::kE5m2 || p.b.type == Fp8Type::kE5m2;
  if (e5m2 && tokens != capacity_for(p.format, tokens)) return false;
  // Each of the others would add in another order than the tiles for large M do.
  if (p.batch_invariant) {
    return tokens > 8 && multiplies_fp8(p.format, tokens) == multiplies_fp8(p.format, kMaxTokens);
  }
  // A few tokens are never copied.
  return p.m > 16 || !widens_first(p.format, tokens);
}

bool can_run(const Problem& p, const Plan& plan) {
  const int64_t blocks = tiling(p, plan).count() * plan.cluster_size();
  return plan.cluster_size() <= kMaxCluster && blocks <= INT32_MAX &&
         plan.split <= ceil_div(p.k, stage_layout(p.format, plan.tokens).k) &&
         (plan.pair == 1 || plan.tokens >= kMinPairTokens) &&
         (plan.parts() == 1 || (plan.tokens <= kMaxExchangeTokens && !p.batch_invariant));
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
    if (!even || p.m < 64 || plan.turns > 1 || plan.split > 2) return false;
  }
  if (!is_narrow(plan.tokens)) return !plan.shares_sm;
  // Behind the widening kernel, blocks that may share an SM do, and leave others idle.
  if (widens_first(p.format, plan.tokens) && plan.shares_sm) return !one_wave;
  if (widens_in_block(p.format, plan.tokens) && plan.tokens > 8) return plan.shares_sm;
  return plan.shares_sm || one_wave || is_persistent(p.format, plan);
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
  // A helper may leave out all but every third step, and must not get a lap ahead of a warpgroup.
  const int least = widens_in_block(p.format, plan.tokens) && plan.tokens == 8
                        ? kHelperWarps * plan.turns
                        : kMinStages;
  return plan.stages >= least &&
         (!plan.inbox_overlays_stages || inbox_bytes(plan) <= plan.stages * stage_bytes);
}

// Returns false if the last round leaves too few clusters spare, or K is too short.
bool cut_tails(const Problem& p, const Device& device, int per_tile, Plan& plan) {
  // Blocks with tails end early, and the next kernel's would double up on their SMs.
  if (!takes_many_jobs(p.format, plan.tokens) || plan.shares_sm || p.batch_invariant) return false;
  const int64_t tiles = tiling(p, plan).count();
  const int at_once = clusters_at_once(device, plan), left = tiles % at_once;
  if (left == 0 || (tiles > at_once && !is_persistent(p.format, plan))) return false;
  const int per_cluster = ceil_div(left * per_tile, at_once - left);
  plan.tails = {left, per_tile, ceil_div(left * per_tile, per_cluster)};
  plan.tails.steps = balanced_tail_steps(p, device, plan);
  return per_cluster <= kMaxTailsPerCluster && plan.tails.steps > 0;
}

// Calls `visit(plan)` for each plan with this tile that is worth an estimate.
template <class Visit>
void for_each_plan(const Problem& p, const Device& device, int tokens, int turns, Visit visit) {
  for (int split = 1; split <= kMaxCluster; ++split) {
    for (int pair = 1; pair <= 2; ++pair) {
      for (const bool shares_sm : {true, false}) {
        Plan plan{tokens, turns, split, pair, shares_sm};
        if (!can_run(p, plan) || !is_promising(p, device, plan) ||
            !share_out_memory(p, device, plan))
          continue;
        visit(plan);
        for (int per_tile = 1; per_tile <= kMaxTailsPerTile; ++per_tile) {
          if (cut_tails(p, device, per_tile, plan)) visit(plan);
        }
      }
    }
  }
}

// How a kernel overlaps with the next, in bytes of B for each block.
struct Overlap {
  int lead;      // that are still to be loaded when the next kernel may start, or kAtOnce
  int prefetch;  // at most, before the first load
  float share;   // of memory's bandwidth that the prefetch takes
};

// Blocks that wait on memory end apart, and the more so the longer they wait. The next kernel has
// to start before the first of them ends, or its blocks double up on the empty SMs, and so on down
// the stream. The earlier it starts, the slower it must prefetch, to get no further ahead.
Overlap overlap_of(const Problem& p, const Device& device, const Plan& plan, int64_t readers_of_b) {
  const float fill = float(plan.clusters) * plan.cluster_size() / device.sm_count;
  const float time = memory_microseconds(p);
  // A prefetch would hold up these helpers' loads, of which few are in flight.
  const bool few_in_flight = widens_in_block(p.format, plan.tokens) && plan.tokens > 8;
  if (plan.shares_sm && fill > 1.0f) return {0, few_in_flight ? 16 << 10 : 32 << 10, 1.0f};
  const bool drifts =
      time > 25.0f || (time > 8.0f && fill > 0.7f && plan.cluster_size() == 1 && !is_fp4(p.format));
  if (plan.shares_sm && fill > 0.5f && drifts) return {kAtOnce, 0, 1.0f};
  if (few_in_flight) return {48 << 10, 16 << 10, 1.0f};
  // Blocks that wait for the same lines stay in step, so that their later requests are merged too.
  // With many readers, that is worth more than an early start.
  if (!plan.shares_sm && readers_of_b > 2) return {32 << 10, 0, 1.0f};
  // It takes the next kernel 2 microseconds to get to its prefetch, which is most of a short one.
  if (time < 4.0f) return {64 << 10, 128 << 10, 1.0f};
  if (!is_narrow(plan.tokens)) return {32 << 10, 128 << 10, 1.0f};
  // Where memory is the only limit, fewer blocks end further apart.
  if (is_fp4(p.format) || plan.tokens > 32 || fill > 0.76f) return {48 << 10, 192 << 10, 0.8f};
  return time < 10.0f ? Overlap{64 << 10, 192 << 10, 0.8f} : Overlap{96 << 10, 256 << 10, 0.6f};
}

// Decides how many blocks there are, and how they share L2 and time with other kernels.
void schedule(const Problem& p, const Device& device, Plan& plan) {
  const Tiling tiles = tiling(p, plan);
  const int64_t most = is_persistent(p.format, plan) ? clusters_at_once(device, plan) : INT32_MAX;
  plan.clusters = std::min(tiles.count() + plan.tails.clusters, most);
  // Up to here, all tiles that want the same part of B run at the same time.
  plan.read_once = p.m <= 1024;

  const StageLayout stage = stage_layout(p.format, plan.tokens);
  const bool transposed = transposes(p.format, plan.tokens);
  const int b_bytes_per_step =
      transposed ? stage.slab_bytes / plan.pair : plan.weights() * stage.weight_row_bytes;
  const int64_t readers_of_b = transposed ? tiles.weights : tiles.tokens;
  const Overlap overlap = overlap_of(p, device, plan, readers_of_b);
  const int blocks = std::min(plan.clusters * plan.cluster_size(), device.sm_count);
  plan.lead = overlap.lead == kAtOnce ? kAtOnce : overlap.lead / b_bytes_per_step;
  plan.prefetch = overlap.prefetch / b_bytes_per_step;
  plan.pace = float(b_bytes_per_step) * blocks / readers_of_b /
              (overlap.share * kMemoryBytesPerMicrosecond) * kCyclesPerMicrosecond;
}

}  // namespace

std::optional<Estimate> best_plan(const Problem& p, const Device& device, TileRange range) {
  std::optional<Estimate> best;
  int64_t fewest = INT64_MAX;
  for (int tokens = range.min_tokens; tokens <= range.max_tokens; tokens += 8) {
    if (!can_take_width(p, tokens)) continue;
    // A wider tile is no use unless it takes fewer of them.
    const int64_t tiles = tiling(p, {tokens, range.turns, 1, 1, false}).tokens;
    if (tiles == fewest) continue;
    fewest = tiles;
    for_each_plan(p, device, tokens, range.turns, [&](const Plan& plan) {
      const float time = estimate_microseconds(p, device, plan);
      if (!best || time < best->microseconds) best = Estimate{plan, time};
    });
  }
  if (best) schedule(p, device, best->plan);
  return best;
}

}  // namespace flashinfer::gemm::hopper
