// What all kernels use to reach their operands.
#pragma once

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

__device__ __forceinline__ SfLayout a_scale_layout(const Problem& p) {
  return p.a_scales_8x4 ? SfLayout::k8x4 : SfLayout::k128x4;
}

}  // namespace flashinfer::gemm
