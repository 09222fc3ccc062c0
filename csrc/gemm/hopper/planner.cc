#include "csrc/gemm/hopper/planner.h"

#include <algorithm>
#include <cmath>

namespace flashinfer::gemm::hopper {
namespace {

// The model's constants are microseconds and bytes per microsecond, fitted to timings on an H100.
// They only have to rank plans.
constexpr float kMemoryRate = 3.0e6f;
constexpr float kL2Rate = 8.5e6f;
constexpr float kSmLoadRate = 7.8e4f;
constexpr float kLoadLatency = 0.94f;

// What the consumers need for 128 of K in a full tile: the part that does not depend on the tokens,
// which they overlap with the tensor cores' part as well as they can.
float multiply_time(Format format, int tokens) {
  const bool fp8 = multiplies_fp8(format, tokens);
  float fixed = format == Format::kMxfp8 ? 0.34f : 0.11f;
  if (!fp8)
    fixed = format == Format::kBf16Nvfp4 ? 0.27f : widens_in_block(format, tokens) ? 0.38f : 0.33f;
  return std::hypot(fixed, tokens * (fp8 ? 0.0028f : 0.0052f));
}

// What the helper warps need for a step, where that can be the limit.
float helper_time(Format format, int tokens) {
  if (widens_in_block(format, tokens)) return 0.5f;
  return format == Format::kFp8Groupwise && !transposes(format, tokens) ? 0.26f : 0.0f;
}

// How much longer the slowest SM takes if blocks may share one: some do, even while other SMs stand
// idle, and more so in large clusters.
float crowding(const Device& device, const Plan& plan, float blocks) {
  const float fill = blocks / device.sm_count;
  const bool large_clusters = plan.pair * plan.split > 2 && fill > 0.61f;
  return (large_clusters ? (fill > 0.73f ? 1.22f : 1.15f) : 1.0f) *
         (fill > 0.5f && plan.tokens > 16 ? 1.12f : 1.0f);
}

// A cluster stays within one group of SMs. Most of these have 16 or 18, and one may have only 8.
int clusters_at_once(const Device& device, int size) {
  if (size <= 2) return std::max(device.sm_count / size, 1);
  return std::max((device.sm_count - 8) / 16 * (16 / size), 0) + 8 / size;
}

// Whether a grid leaves a good part of the SMs free.
bool is_sparse(const Device& device, float blocks) { return blocks <= 0.76f * device.sm_count; }

float estimate(const Problem& p, const Device& device, const Plan& plan, bool shares_sm) {
  const StageLayout stage = stage_layout(p.format, plan.tokens);

  const int size = plan.pair * plan.split, parts = plan.turns * plan.split;
  const int64_t tiles = tile_order(p, plan).count();
  const float blocks = float(tiles) * size;
  const float waves = ceil_div(tiles, clusters_at_once(device, size));
  const float steps = ceil_div(ceil_div(p.k, stage.k), plan.split);
  const bool doubled = shares_sm && waves > 1;

  const int rows =
      transposes(p.format, plan.tokens) ? plan.tokens : std::clamp(p.m, 16, plan.tokens);
  const float token_bytes = widens_in_block(p.format, plan.tokens) ? 0 : stage.slabs * 128 * rows;
  const float weight_bytes = plan.weights() * stage.weight_row_bytes;
  // Half the weights take more than half the time.
  const float part_of_tile = plan.turns > 1 ? 0.715f : 1.0f;
  const float step =
      std::max({multiply_time(p.format, plan.tokens) * stage.k / 128 * part_of_tile,
                helper_time(p.format, plan.tokens), (weight_bytes + token_bytes) / kSmLoadRate,
                kLoadLatency / (plan.stages * (doubled ? 2 : 1))});
  const float in_sms = waves * steps * step *
                       (doubled     ? 1.1f
                        : shares_sm ? crowding(device, plan, blocks)
                                    : 1.0f);
  const float in_l2 = blocks * steps * (weight_bytes + token_bytes / plan.pair) / kL2Rate;
  const float in_memory =
      float(p.batch) * p.n * p.k * (is_fp4(p.format) ? 0.5625f : 1.0f) / kMemoryRate;
  // The three overlap, but not fully when they are close.
  const float mainloop =
      std::sqrt(std::hypot(in_sms * in_sms, in_l2 * in_l2, in_memory * in_memory));

  const float per_token = 0.0035f + 0.023f * (parts - 1) / parts;
  float time =
      mainloop + waves * (per_token * plan.tokens / plan.turns + 0.047f * (plan.split - 1));
  // Blocks outside clusters double up the most.
  if (shares_sm && !doubled && size == 1 && !is_sparse(device, blocks)) time += 0.06f * mainloop;
  if (plan.pair > 1) time += 0.28f;
  // The next kernel cannot set itself up early if this one leaves it no room.
  if (!shares_sm && 2 * blocks > device.sm_count) time += 1.1f;
  // But if it does, its prefetches compete with this one's loads.
  if (shares_sm && !doubled && !is_fp4(p.format) && !is_sparse(device, blocks)) time += 0.17f;
  if (widens_first(p.format, plan.tokens)) time += 1.2f + 2.5f * p.m * p.k / kMemoryRate;
  return time;
}

// Fills in all that follows from the plan's tile and cluster. Returns false if they cannot work.
bool complete(const Problem& p, const Device& device, bool shares_sm, Plan& plan) {
  const StageLayout stage = stage_layout(p.format, plan.tokens);
  const bool transposed = transposes(p.format, plan.tokens);
  const TileOrder order = tile_order(p, plan);
  const int size = plan.pair * plan.split;
  const int64_t tiles = order.count(), blocks = tiles * size;
  if (size > kMaxCluster || plan.split > ceil_div(p.k, stage.k) || blocks > INT32_MAX) return false;
  if (blocks > device.sm_count) {
    if (plan.split > 1 && !(shares_sm && plan.split == 2 && blocks <= 2 * device.sm_count))
      return false;
    if (is_narrow(plan.tokens) && !shares_sm) return false;
  }
  if (plan.pair > 1 && (p.m < 64 || widens_in_block(p.format, plan.tokens) ||
                        ceil_div(transposed ? p.m : p.n, plan.weights()) % 2)) {
    return false;
  }
  // Behind the widening kernel, blocks that may share an SM do, and leave others idle.
  if (shares_sm && widens_first(p.format, plan.tokens) && blocks <= device.sm_count) return false;

  plan.tma_store = plan.tokens >= 64 && plan.turns * plan.split == 1;
  // Each block costs its SM 1 KB more than it asks for.
  const int limit = device.shared_bytes_per_block;
  const int room = (shares_sm ? (limit - 1024) / 2 : limit) - epilogue_bytes(plan) - kBarrierBytes;
  plan.stages = std::min(room / stage.bytes(plan.weights()), kMaxStages) / plan.turns * plan.turns;
  const bool persistent = !is_narrow(plan.tokens) && plan.split == 1;
  plan.clusters = persistent ? std::min<int64_t>(tiles, clusters_at_once(device, size)) : tiles;

  const int step_bytes =
      transposed ? stage.slab_bytes / plan.pair : plan.weights() * stage.weight_row_bytes;
  // Up to here, all tiles that want the same weights run at the same time.
  plan.read_once = p.m <= 1024;
  // A long prefetch pays only if it starts early, is small in all, and memory is the one limit.
  const bool long_prefetch =
      shares_sm && order.m_tiles == 1 && !is_fp4(p.format) && is_sparse(device, blocks);
  plan.prefetch = (long_prefetch ? 65536 : 16384) / step_bytes;
  plan.lead = is_fp4(p.format) ? 0 : 32768 / step_bytes;
  return plan.stages >= 3;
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
      for (int shares_sm = is_narrow(tokens); shares_sm >= 0; --shares_sm) {
        Plan plan{tokens, turns, split, pair};
        if (!complete(p, device, shares_sm, plan)) continue;
        const float time = estimate(p, device, plan, shares_sm);
        if (!best || time < best->microseconds) best = Estimate{plan, time};
      }
    }
  }
  return best;
}

}  // namespace flashinfer::gemm::hopper
