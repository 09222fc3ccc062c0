#include "csrc/gemm/binding/overlap.h"

#include <algorithm>
#include <vector>

namespace flashinfer::gemm {
namespace {

// The byte offsets 0, stride, 2 * stride and so on, up to `reach`.
struct Axis {
  int64_t stride;
  int64_t reach;
};

// A tensor's bytes lie at the sums of one offset from each of these axes.
template <class Visit>
void for_each_axis(const Argument& argument, Visit visit) {
  const TensorView& tensor = argument.tensor;
  const int64_t bytes = argument.element_bytes();
  visit(Axis{1, bytes - 1});
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    const int64_t stride = tensor.stride(dim) * bytes;
    visit(Axis{stride, (tensor.size(dim) - 1) * stride});
  }
}

int64_t reach_of(const Argument& argument) {
  int64_t reach = 0;
  for_each_axis(argument, [&](Axis axis) { reach += axis.reach; });
  return reach;
}

// The axes of both tensors by rising stride. Where two leave no gap between them, they become one,
// so slices of one buffer need no search to speak of.
std::vector<Axis> joint_axes(const Argument& one, const Argument& other) {
  std::vector<Axis> axes, merged;
  for (const Argument* argument : {&one, &other}) {
    for_each_axis(*argument, [&](Axis axis) {
      if (axis.reach > 0) axes.push_back(axis);
    });
  }
  std::sort(axes.begin(), axes.end(), [](Axis x, Axis y) { return x.stride < y.stride; });
  for (const Axis axis : axes) {
    if (!merged.empty() && axis.stride % merged.back().stride == 0 &&
        axis.stride <= merged.back().reach + merged.back().stride) {
      merged.back().reach += axis.reach;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

// Whether `target` is a sum of offsets of the first `count` axes, whose reaches add up to `reach`.
bool is_sum(int64_t target, const Axis* axes, size_t count, int64_t reach) {
  if (count == 0) return target == 0;
  const Axis axis = axes[count - 1];
  const int64_t rest = reach - axis.reach;
  for (int64_t offset = std::min(target / axis.stride * axis.stride, axis.reach);
       offset >= 0 && target - offset <= rest; offset -= axis.stride) {
    if (is_sum(target - offset, axes, count - 1, rest)) return true;
  }
  return false;
}

// Counting one tensor's bytes down from its last and the other's up from its first, they meet if
// the two counts can add up to the distance.
bool overlap(const Argument& one, const Argument& other) {
  const int64_t one_reach = reach_of(one), reach = one_reach + reach_of(other);
  const int64_t distance = one.data<char>() + one_reach - other.data<char>();
  if (distance < 0 || distance > reach || one.tensor.numel() == 0 || other.tensor.numel() == 0) {
    return false;
  }
  const std::vector<Axis> axes = joint_axes(one, other);
  return is_sum(distance, axes.data(), axes.size(), reach);
}

}  // namespace

int64_t span_of(const Argument& argument) {
  return argument.tensor.numel() == 0 ? 0 : reach_of(argument) + 1;
}

void require_disjoint(const Argument& out, const Argument& input) {
  FLASHINFER_REQUIRE(!overlap(out, input)) << out.name << " must not overlap " << input.name;
}

}  // namespace flashinfer::gemm
