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
      return 0.21f;
    case Format::kFp8Groupwise:
      return 0.23f;
    case Format::kBf16Nvfp4:
      return 0.26f;
    case Format::kMxfp8:
      return multiplies_fp8(format, tokens) ? 0.35f : 0.44f;
    default:
      return widens_in_block(format, tokens) ? 0.35f : 0.33f;
  }
}

class Model {
 public:
  Model(const Problem& p, const Device& device, const Plan& plan)
      : p_(p),
        plan_(plan),
        step_k_(stage_layout(p.format, plan.tokens).k),
        steps_(ceil_div(ceil_div(p.k, step_k_), plan.split)),
        tiling_(tiling(p, plan)),
        clusters_(tiling_.count()),
        at_once_(clusters_at_once(device, plan)),
        waves_(ceil_div(clusters_, at_once_)),
        fill_(float(clusters_) * plan.cluster_size() / device.sm_count) {}

  float total() const {
    const float mainloop = overlapped(in_sms(), in_memory()) * token_traffic() + last_round();
    return start() + mainloop * (is_oversized() ? 1.1f : 1.0f) + epilogues();
  }

 private:
  // From here on, blocks that may share an SM do so while other SMs stand idle.
  static constexpr float kCrowded = 0.76f, kCrowdedInLargeClusters = 0.61f;

  bool doubles_up() const { return plan_.shares_sm && waves_ > 1; }
  bool may_crowd(float fill) const { return plan_.shares_sm && waves_ == 1 && fill_ > fill; }

  // Whether a smaller tile would hold all of A too. The rest of the model was not fitted to these.
  bool is_oversized() const {
    return transposes(p_.format, plan_.tokens) ? p_.m <= 16 : plan_.tokens >= p_.m + 32;
  }

  float multiply_step() const {
    const float per_token = multiplies_fp8(p_.format, plan_.tokens) ? 0.0021f : 0.0039f;
    // Half the weights take more than half the time.
    const float part_of_tile = plan_.turns == 1 ? 1.0f : waves_ == 1 ? 0.54f : 0.63f;
    return std::hypot(consumer_overhead(p_.format, plan_.tokens), per_token * plan_.tokens) *
           step_k_ / 128 * part_of_tile;
  }

  // Narrow FP8 tiles can multiply faster than one SM can load.
  float load_step() const {
    if (!is_narrow(plan_.tokens) || !multiplies_fp8(p_.format, plan_.tokens)) return 0.0f;
    return (plan_.weights() + plan_.tokens) * step_k_ / 1.0e5f;
  }

  // The ring goes round once in the time that a stage takes to load and to be multiplied.
  float step(int blocks_per_sm) const {
    const float lap = 0.75f + 0.76f * plan_.turns * multiply_step();
    return std::max(overlapped(multiply_step(), lap / (plan_.stages * blocks_per_sm)), load_step());
  }

  float in_sms() const {
    const int size = plan_.cluster_size();
    const float crowding = size > 2 && may_crowd(kCrowdedInLargeClusters) ? 1.28f
                           : size == 1 && may_crowd(kCrowded)             ? 1.15f
                                                                          : 1.0f;
    // The more SMs are busy, the lower the clock.
    const float throttling = 1.0f + 0.13f * std::min(fill_, 1.0f);
    return waves_ * steps_ * step(doubles_up() ? 2 : 1) * crowding * throttling;
  }

  float in_memory() const {
    const float least = memory_microseconds(p_);
    const float idle = waves_ > 1 ? 1.0f - float(clusters_) / (at_once_ * waves_) : 0.0f;
    // Blocks that wait on memory for long end far apart, which costs either crowding or a prefetch.
    const float drift =
        !is_fp4(p_.format) && may_crowd(kCrowded) ? std::max(least - 8.0f, 0.0f) : 0.0f;
    return least * (1.0f + 0.092f * idle) + 0.097f * drift;
  }

  // A transposed tile's tokens come from memory, so it matters more how many blocks load them.
  float token_traffic() const {
    const bool transposed = transposes(p_.format, plan_.tokens);
    if (plan_.pair > 1) return transposed ? 0.88f : p_.m > 1024 ? 0.985f : 1.0f;
    return transposed && plan_.turns > 1 && tiling_.weights > 1 ? 1.19f : 1.0f;
  }

  // If blocks run two to an SM and some SMs get an odd one, that has nothing to overlap with.
  float last_round() const { return doubles_up() && waves_ % 2 ? 0.7f * steps_ * step(1) : 0.0f; }

  float start() const {
    float time = 0.92f + 0.63f * multiply_step();
    // The next kernel cannot set itself up early if this one leaves it no room.
    if (!plan_.shares_sm && 2 * clusters_ > at_once_) time += 0.75f;
    if (doubles_up()) time += 0.2f;
    if (plan_.pair > 1) time += 0.65f;
    if (widens_first(p_.format, plan_.tokens)) {
      time += 0.9f + 2.5f * p_.m * p_.k / kMemoryBytesPerMicrosecond;
    }
    return time;
  }

  float epilogues() const {
    const float others = plan_.split - 1;
    float each = plan_.tokens * (0.006f + 0.022f * others / plan_.split) + 0.02f * others;
    if (is_narrow(plan_.tokens) && tiling_.tokens > 1) each += 0.13f;
    // Nothing hides the start of a block that follows another on its SM.
    const bool restarts = !plan_.shares_sm && plan_.parts() > 1;
    return waves_ * each + (restarts ? (waves_ - 1) * 0.42f : 0.0f);
  }

  const Problem& p_;
  const Plan& plan_;
  int step_k_;
  float steps_;
  Tiling tiling_;
  int64_t clusters_, at_once_, waves_;
  float fill_;  // blocks per SM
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

float estimate_microseconds(const Problem& p, const Device& device, const Plan& plan) {
  return Model(p, device, plan).total();
}

}  // namespace flashinfer::gemm::hopper
