// Turns the arguments of a GEMM operator into a Problem, or refuses them by name.
#pragma once

#include <tvm/ffi/any.h>

#include <cstdint>
#include <string>
#include <vector>

#include "csrc/common/binding.h"
#include "csrc/gemm/binding/options.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

// A call is its options and then these arguments, as `Call` in flashinfer/gemm/call.py has them.
// clang-format off
enum CallSlot {
  kOut, kA, kB, kAScale, kBScale, kAlpha, kBias, kOffsets, kAlpha2, kRowScales, kColumnScales,
  kARows, kCallSlots
};
// clang-format on

// The calls that agree in each argument's type, and in each tensor's device, dtype, shape, strides
// and alignment. That is all that a choice of tactic may depend on, so calls of one kind get the
// same tactic, whichever came first, and the same bits. It is also all that most checks depend on,
// so those run once for a kind.
//
// What it takes to allocate a result is checked where that happens, in arguments.py: the rank of
// `a`, and the shape and the dtype of `out`.
class CallKind {
 public:
  // Takes the options, kCallSlots arguments, and a word for each that is its name in errors. Raises
  // ValueError unless their kind suits the options.
  explicit CallKind(const tvm::ffi::AnyView* call);

  bool includes(const tvm::ffi::AnyView* slots) const;

  // For a call of this kind. Raises ValueError if its addresses or numbers will not do, so all that
  // Problem requires then holds.
  Problem problem_of(const tvm::ffi::AnyView* slots) const;

  const Options& options() const { return options_; }
  int device() const { return device_; }

 private:
  class Parser;

  struct Input {
    CallSlot slot;
    size_t field;   // the offset in Problem of the pointer to a tensor
    int64_t bytes;  // the tensor's span
  };

  Options options_;
  std::string names_[kCallSlots];
  std::vector<int64_t> facts_;
  Problem problem_;  // without its pointers and its factor
  std::vector<Input> tensors_;
  std::vector<CallSlot> numbers_;
  int64_t out_bytes_;
  int device_;
};

// A call whose CPU tensors pass for CUDA ones, so that it can be checked and planned without a GPU.
class DescribedCall {
 public:
  // Takes what CallKind takes.
  explicit DescribedCall(const tvm::ffi::AnyView* given);
  DescribedCall(const DescribedCall&) = delete;

  tvm::ffi::AnyView call[kCallSlots + 2];
  const tvm::ffi::AnyView* const slots = call + 1;

 private:
  DLTensor tensors_[kCallSlots + 2];
};

}  // namespace flashinfer::gemm
