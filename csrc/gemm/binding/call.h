// Turns the arguments of a GEMM operator into a Problem, or refuses them by name.
#pragma once

#include <tvm/ffi/any.h>

#include <cstdint>

#include "csrc/common/binding.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

// A call is these arguments in this order, as `Call` in flashinfer/gemm/call.py has them.
enum CallSlot { kA, kB, kAScale, kBScale, kAlpha, kBias, kOut, kOptions, kCallSlots };

struct Call {
  Problem problem;
  Argument a;  // its device and stream are the call's
  bool pdl;
};

// Reads kCallSlots arguments. Raises ValueError unless all that Problem requires of them holds.
Call parse_call(const tvm::ffi::AnyView* slots);

}  // namespace flashinfer::gemm
