// Times are in microseconds. The constants were fitted to timings on an H100, so that the plan with
// the shortest estimate is seldom much slower than the best.
#include "csrc/gemm/hopper/cost_model.h"

#include <algorithm>
#include <cmath>

namespace flashinfer::gemm::hopper {
namespace {

// The time of two things that overlap, but not fully when they are close.
float overlapped(float first, float second) {
  return std::sqrt(std::hypot(first * first, second * second));
}

// What the consumers need for 128 of K of 128 weights, besides the tensor cores' time.
float consumer_overhead(Format format, int tokens) {
  switch (format) {
    case Format::kFp8:
      return 0.076f;
    case Format::kFp8Groupwise:
      return transposes(format, tokens) ? 0.075f : tokens == 16 ? 0.082f : 0.11f;
    case Format::kBf16Nvfp4:
      return tokens == 8 ? 0.088f : tokens == 16 ? 0.1f : 0.13f;
    case Format::kMxfp8:
      return tokens == 16 ? 0.11f : tokens <= 128 ? 0.2f : 0.23f;
    default:
      return tokens == 8 ? 0.092f : tokens == 16 ? 0.12f : 0.13f;
  }
}

class Model {
 public:
  Model(const Problem& p, const Device& device, const Plan& plan)
      : p_(p),
        plan_(plan),
        stage_(stage_layout(p.format, plan.tokens)),
        fp8_(multiplies_fp8(p.format, plan.tokens)),
        steps_(ceil_div(ceil_div(p.k, stage_.k), plan.split)),
        tiling_(tiling(p, plan)),
        clusters_(tiling_.count()),
        at_once_(clusters_at_once(device, plan)),
        waves_(ceil_div(clusters_, at_once_)),
        fill_(float(clusters_) * plan.cluster_size() / device.sm_count),
        step_(step(doubles_up() ? 2 : 1)) {}

  float total() const {
    const float mainloop = overlapped(overlapped(in_sms(), in_memory()), in_l2()) * token_traffic();
    return start() + mainloop + odd_round() + epilogues() + taking_tails();
  }

  int balanced_tail_steps() const {
    const int steps = ceil_div(p_.k, stage_.k) / plan_.split;
    const float spare = steps - tails_per_cluster() * sending_a_tail() / step_;
    return std::min<int>(std::lround(spare / (tails_per_cluster() + plan_.tails.per_tile)),
                         (steps - 1) / plan_.tails.per_tile);
  }

 private:
  bool doubles_up() const { return plan_.shares_sm && waves_ > 1; }

  // Past some fill, blocks that may share an SM do so while other SMs stand idle.
  bool may_crowd() const {
    return plan_.shares_sm && waves_ == 1 && fill_ > (plan_.cluster_size() > 2 ? 0.61f : 0.76f);
  }

  float multiply_step() const {
    const float overhead = consumer_overhead(p_.format, plan_.tokens);
    const float per_token = p_.format == Format::kFp8Groupwise ? 0.0016f : fp8_ ? 0.0014f : 0.0031f;
    const float whole = overlapped(overhead, per_token * plan_.tokens) + 1.3f * overhead;
    // Half the weights take a little more than half the time.
    return whole * stage_.k / 128 * (plan_.turns == 1 ? 1.0f : 0.5f);
  }

  float step_bytes() const {
    const int rows =
        transposes(p_.format, plan_.tokens) ? plan_.tokens : std::min(p_.m, plan_.tokens);
    return plan_.weights() * stage_.weight_row_bytes + stage_.slabs * rows * 128;
  }

  // One SM can load only so fast, and its helpers widen only so fast.
  float fill_step() const {
    const float loading = step_bytes() * 4.1e-06f;
    if (!widens_in_block(p_.format, plan_.tokens)) return loading;
    return std::max(loading, plan_.tokens > 8 ? 0.32f : 0.23f);
  }

  // The ring goes round once in the time that a stage takes to load and to be multiplied.
  float step(int blocks_per_sm) const {
    const float multiply = multiply_step();
    const float lap = 0.49f + (fp8_ ? 0.35f : 1.5f) * plan_.turns * multiply;
    return overlapped(overlapped(multiply, fill_step()), lap / (plan_.stages * blocks_per_sm));
  }

  int tails_per_cluster() const { return ceil_div(plan_.tails.count(), plan_.tails.clusters); }

  float sending_a_tail() const { return 0.2f + 0.0095f * plan_.tokens; }

  float taking_tails() const {
    if (plan_.tails.tiles == 0) return 0.0f;
    return 0.38f + plan_.tails.per_tile * (0.12f + (waves_ > 1 ? 0.0089f : 0.0092f) * plan_.tokens);
  }

  // The share of a whole tile's time that the last round takes.
  float last_round() const {
    const Tails& tails = plan_.tails;
    if (tails.tiles == 0) return 1.0f;
    const float head = steps_ - tails.per_tile * tails.steps;
    return std::max(head, tails_per_cluster() * (tails.steps + sending_a_tail() / step_)) / steps_;
  }

  float rounds() const { return waves_ - 1 + last_round(); }

  float in_sms() const {
    const int size = plan_.cluster_size();
    const float crowding = !may_crowd() || size == 1 ? 0.0f : size == 2 ? 0.084f : 0.26f;
    // The busier the SMs, the lower the clock.
    const float throttling = 1.0f + (fp8_ ? 0.44f : 0.1f) * fill_ / rounds();
    return rounds() * steps_ * step_ * (1.0f + crowding) * throttling;
  }

  float in_memory() const {
    const float least = memory_microseconds(p_);
    const float idle = waves_ > 1 ? 1.0f - clusters_ / (at_once_ * rounds()) : 0.0f;
    // Blocks that wait on memory for long end far apart, which costs either crowding or a prefetch.
    const float drift = may_crowd() ? std::max(least - 13.0f, 0.0f) : 0.0f;
    // Few blocks are spread unevenly over the GPU's ports to memory.
    const float busy = fill_ + float(plan_.tails.clusters) / at_once_;
    const float few = std::max(0.88f - busy, 0.0f) * (plan_.shares_sm ? 0.05f : 0.25f);
    // Of blocks that follow each other, smaller ones keep memory busy until nearer the end.
    const bool small = fp8_ && plan_.turns > 1 && plan_.tokens <= 32;
    const float finer = small && doubles_up() && waves_ > 3 ? 0.035f : 0.0f;
    return std::max(least - 5.5f, 0.0f) * few + least * (1.0f - finer + 0.12f * idle) +
           0.13f * drift;
  }

  // Neighbours' requests for the same lines are merged, but less so if they differ in K.
  float in_l2() const {
    const float per_byte = plan_.split > 1 ? 3.9e-08f : plan_.tails.tiles > 0 ? 7.7e-08f : 3.7e-08f;
    return clusters_ * plan_.cluster_size() * steps_ * step_bytes() * per_byte;
  }

  // A transposed tile's tokens come from memory, so it matters more how many blocks load them.
  float token_traffic() const {
    const bool transposed = transposes(p_.format, plan_.tokens);
    if (plan_.pair > 1) return 1.0f - (transposed ? 0.1f : p_.m > 1024 ? 0.034f : 0.0f);
    return 1.0f + (transposed && plan_.turns > 1 && tiling_.weights > 1 ? 0.19f : 0.0f);
  }

  // If blocks run two to an SM and some SMs get an odd one, that has nothing to overlap with.
  float odd_round() const {
    return doubles_up() && waves_ % 2 ? (fp8_ ? 0.58f : 0.73f) * steps_ * step(1) : 0.0f;
  }

  float start() const {
    float time = 1.1f + 1.2f * multiply_step();
    // The next kernel cannot set itself up early if this one leaves it no room. If this one leaves
    // it half of the SMs, it has those to itself.
    if (!plan_.shares_sm) {
      const bool leaves_half = 2 * (clusters_ + plan_.tails.clusters) <= at_once_;
      time += leaves_half ? -0.096f : plan_.split > 1 ? 0.65f : 0.5f;
    }
    if (doubles_up()) time += 0.52f;
    if (plan_.pair > 1) time += 0.58f;
    if (widens_first(p_.format, plan_.tokens)) {
      time += 1.3f + 2.7f * p_.m * p_.k / kMemoryBytesPerMicrosecond;
    }
    return time;
  }

  float epilogues() const {
    const float others = plan_.split - 1;
    const float per_token =
        (plan_.stores_by_tma() ? 0.007f : 0.0092f) + 0.0095f * others / plan_.split;
    float each = plan_.tokens * per_token + 0.058f * others;
    if (plan_.split > 1 && widens_in_block(p_.format, plan_.tokens)) each += 0.21f;
    if (is_narrow(plan_.tokens) && tiling_.tokens > 1) each += plan_.shares_sm ? 0.2f : 0.12f;
    // Nothing hides the start of a block that follows another on its SM.
    const bool restarts = !plan_.shares_sm && !is_persistent(p_.format, plan_);
    return waves_ * each + (restarts ? (waves_ - 1) * 0.67f : 0.0f);
  }

  const Problem& p_;
  const Plan& plan_;
  StageLayout stage_;
  bool fp8_;
  float steps_;
  Tiling tiling_;
  int64_t clusters_, at_once_, waves_;
  float fill_;  // blocks per SM
  float step_;
};

}  // namespace

// A cluster stays within one group of SMs. Most of these have 16 or 18, and one may have only 8.
int clusters_at_once(const Device& device, const Plan& plan) {
  const int size = plan.cluster_size();
  if (size <= 2) return std::max(device.sm_count / size, 1);
  return std::max((device.sm_count - 8) / 16 * (16 / size), 0) + 8 / size;
}

float memory_microseconds(const Problem& p) {
  const float bytes = float(p.batch) * p.n * p.k * (is_fp4(p.format) ? 0.5625f : 1.0f);
  return bytes / kMemoryBytesPerMicrosecond;
}

int balanced_tail_steps(const Problem& p, const Device& device, const Plan& plan) {
  return Model(p, device, plan).balanced_tail_steps();
}

float estimate_microseconds(const Problem& p, const Device& device, const Plan& plan) {
  return Model(p, device, plan).total();
}

}  // namespace flashinfer::gemm::hopper
