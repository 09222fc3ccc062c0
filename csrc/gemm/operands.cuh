// What all kernels use to reach their operands.
#pragma once

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

__device__ __forceinline__ SfLayout a_scale_layout(const Problem& p) {
  return p.a_scales_8x4 ? SfLayout::k8x4 : SfLayout::k128x4;
}

// Only a hint, so it may come before the PDL wait.
__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace flashinfer::gemm
