// Turns the arguments of a GEMM operator into a Problem, or refuses them by name.
#pragma once

#include <tvm/ffi/any.h>

#include <cstdint>
#include <vector>

#include "csrc/common/binding.h"
#include "csrc/gemm/binding/options.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

// A call is these arguments in this order, as `Call` in flashinfer/gemm/call.py has them.
enum CallSlot { kA, kB, kAScale, kBScale, kAlpha, kBias, kOut, kCallSlots };

struct Call {
  Problem problem;
  Argument a;  // its device and stream are the call's
};

// Reads kCallSlots arguments. Raises ValueError unless all that Problem requires of them holds.
//
// What it takes to allocate a result is checked where that happens, in arguments.py: the ranks of
// `a` and `b`, and the shape and the dtype of `out`.
Call parse_call(const tvm::ffi::AnyView* slots, const Options& options);

// All that a check or a choice of tactic may depend on, overlap and the values of numbers aside:
// each argument's type, and a tensor's device, dtype, shape, strides and alignment. Calls of one
// kind get the same tactic, whichever came first, and so the same bits.
class CallKind {
 public:
  explicit CallKind(const tvm::ffi::AnyView* slots);
  bool includes(const tvm::ffi::AnyView* slots) const;

 private:
  std::vector<int64_t> facts_;
};

}  // namespace flashinfer::gemm
