// The epilogue layer: what becomes of a finished sum, for every format and kernel.
#pragma once

#include <cstdint>

namespace flashinfer::gemm {

enum class OutputType : int32_t { kBf16, kFp16 };

// The result is sum * tensor_scales[0] * tensor_scales[1] * factor * row_scales[m] *
// column_scales[n] + bias[n], rounded once. A null pointer leaves its part out. The portable kernel
// takes every part, and another kernel declines a problem with a part that it has no code for.
struct Epilogue {
  const float* tensor_scales[2] = {};    // one element each
  const float* row_scales = nullptr;     // M elements
  const float* column_scales = nullptr;  // N elements
  const void* bias = nullptr;            // N elements of out_type
  // The elements from one batch, or group, to the next. With 0 they all share that part.
  int32_t tensor_scale_strides[2] = {};
  int32_t column_scale_stride = 0;
  int32_t bias_stride = 0;
  float factor = 1.0f;
  OutputType out_type = OutputType::kBf16;
};

}  // namespace flashinfer::gemm
