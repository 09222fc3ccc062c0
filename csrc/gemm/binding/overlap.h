// Whether two strided tensors have a byte in common.
#pragma once

#include "csrc/common/binding.h"

namespace flashinfer::gemm {

// The bytes from a tensor's first to the end of its last, or 0 if it is empty.
int64_t span_of(const Argument& argument);

// A kernel's blocks write their results while others still read. This raises ValueError only if
// the two really share a byte, so they may be different columns of one buffer.
void require_disjoint(const Argument& out, const Argument& input);

}  // namespace flashinfer::gemm
