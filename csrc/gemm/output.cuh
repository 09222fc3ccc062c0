// What every epilogue does to a finished sum: alpha, bias and rounding.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

// The factors that all rows share. A kernel starts reading them before its mainloop and first looks
// at them after it, which hides the latency.
class SharedAlpha {
 public:
  __device__ explicit SharedAlpha(const Problem& p)
      : first_(p.alpha && !p.alpha_per_row ? *p.alpha : 1.0f),
        second_(p.alpha2 ? *p.alpha2 : 1.0f) {}

  __device__ float times(float gain) const { return first_ * second_ * gain; }

 private:
  float first_, second_;
};

__device__ __forceinline__ float row_alpha(const Problem& p, int row) {
  return p.alpha_per_row && row < p.m ? p.alpha[row] : 1.0f;
}

__device__ __forceinline__ float column_bias(const Problem& p, int column) {
  if (!p.bias || column >= p.n) return 0.0f;
  const uint16_t bits = static_cast<const uint16_t*>(p.bias)[column];
  return p.out_type == OutputType::kFp16 ? __half2float(__ushort_as_half(bits))
                                         : __uint_as_float(uint32_t{bits} << 16);
}

__device__ __forceinline__ uint32_t round_pair(const Problem& p, float low, float high) {
  uint32_t pair;
  if (p.out_type == OutputType::kFp16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

__device__ __forceinline__ uint16_t* output_at(const Problem& p, int batch, int row, int column) {
  return static_cast<uint16_t*>(p.out) + batch * p.out_batch_stride + row * p.out_row_stride +
         column;
}

}  // namespace flashinfer::gemm
