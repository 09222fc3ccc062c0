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
      : first_(p.epilogue.tensor_scales[0] ? *p.epilogue.tensor_scales[0] : 1.0f),
        second_(p.epilogue.tensor_scales[1] ? *p.epilogue.tensor_scales[1] : 1.0f),
        factor_(p.epilogue.factor) {}

  __device__ float times(float gain) const { return first_ * second_ * factor_ * gain; }

 private:
  float first_, second_, factor_;
};

// For problems with `alpha_per_row`.
__device__ __forceinline__ float row_alpha(const Problem& p, int row) {
  return p.epilogue.row_scales[min(row, p.m - 1)];
}

__device__ __forceinline__ float column_bias(const Problem& p, int column) {
  if (!p.epilogue.bias || column >= p.n) return 0.0f;
  const uint16_t bits = static_cast<const uint16_t*>(p.epilogue.bias)[column];
  return p.epilogue.out_type == OutputType::kFp16 ? __half2float(__ushort_as_half(bits))
                                                  : __uint_as_float(uint32_t{bits} << 16);
}

// Rounds 2 * kCount sums to the output's type. One branch for them all compiles much faster than
// one for each.
template <int kCount>
__device__ __forceinline__ void round_pairs(const Problem& p, const float* sums, uint32_t* pairs) {
  if (p.epilogue.out_type == OutputType::kFp16) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(sums[2 * i + 1]), "f"(sums[2 * i]));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
          : "=r"(pairs[i])
          : "f"(sums[2 * i + 1]), "f"(sums[2 * i]));
    }
  }
}

__device__ __forceinline__ uint16_t* output_at(const Problem& p, int batch, int row, int column) {
  return static_cast<uint16_t*>(p.out) + batch * p.out_batch_stride + row * p.out_row_stride +
         column;
}

}  // namespace flashinfer::gemm
