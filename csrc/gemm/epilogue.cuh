// The device side of epilogue.h: scales, bias and rounding.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

// The factors that all sums share. A kernel starts reading them before its mainloop and first looks
// at them after it, which hides the latency.
class TensorScale {
 public:
  __device__ explicit TensorScale(const Problem& p, int batch = 0)
      : first_(read(p.epilogue, 0, batch)),
        second_(read(p.epilogue, 1, batch)),
        factor_(p.epilogue.factor) {}

  __device__ float times(float gain) const { return first_ * second_ * factor_ * gain; }

 private:
  static __device__ float read(const Epilogue& e, int which, int batch) {
    const float* scales = e.tensor_scales[which];
    return scales ? scales[batch * e.tensor_scale_strides[which]] : 1.0f;
  }

  float first_, second_, factor_;
};

// A sum becomes sum * scale + bias.
struct Terms {
  float scale;
  float bias;
};

// A column's terms as they are stored, so that reading them need not wait for memory.
struct StoredTerms {
  __device__ Terms terms(const Epilogue& e) const {
    return {scale, e.out_type == OutputType::kFp16 ? __half2float(__ushort_as_half(bias))
                                                   : __uint_as_float(uint32_t{bias} << 16)};
  }

  float scale;
  uint16_t bias;
};

__device__ __forceinline__ StoredTerms read_column(const Epilogue& e, int column, int64_t batch) {
  const uint16_t* bias = static_cast<const uint16_t*>(e.bias);
  return {e.column_scales ? e.column_scales[batch * e.column_scale_stride + column] : 1.0f,
          bias ? bias[batch * e.bias_stride + column] : uint16_t{0}};
}

__device__ __forceinline__ Terms column_terms(const Epilogue& e, int column, int batch = 0) {
  return read_column(e, column, batch).terms(e);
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

// The whole epilogue for a thread that finishes the sums of one column, one at a time.
class ColumnEpilogue {
 public:
  __device__ ColumnEpilogue(const Problem& p, int column, float tensor_scale, int batch = 0)
      : p_(p), terms_(column_terms(p.epilogue, column, batch)) {
    terms_.scale *= tensor_scale;
  }

  // `terms` include the tensor's scale.
  __device__ ColumnEpilogue(const Problem& p, Terms terms) : p_(p), terms_(terms) {}

  __device__ uint16_t operator()(int row, float sum) const {
    const float* rows = p_.epilogue.row_scales;
    const float value[2] = {fmaf(sum, rows ? terms_.scale * rows[row] : terms_.scale, terms_.bias)};
    uint32_t rounded;
    round_pairs<1>(p_, value, &rounded);
    return rounded;
  }

 private:
  const Problem& p_;
  Terms terms_;
};

__device__ __forceinline__ uint16_t* output_at(const Problem& p, int batch, int row, int column) {
  return static_cast<uint16_t*>(p.out) + batch * p.out_batch_stride + row * p.out_row_stride +
         column;
}

}  // namespace flashinfer::gemm
