// Groupwise scales as a CuTe layout over (row, k, batch).
#pragma once

#include "csrc/gemm/problem.h"
#include "cute/layout.hpp"

namespace flashinfer::gemm::blackwell {

// CUTLASS's own layouts fix one stride at 1. With both left to run time, one kernel reads K-major
// and MN-major scales.
template <int kRowsPerScale>
auto group_scale_layout(const Operand& operand, int32_t rows, int32_t k) {
  using cute::_0, cute::Int, cute::make_shape, cute::make_stride;
  return cute::make_layout(
      make_shape(make_shape(Int<kRowsPerScale>{}, cute::ceil_div(rows, kRowsPerScale)),
                 make_shape(Int<128>{}, cute::ceil_div(k, 128)), int32_t{1}),
      make_stride(make_stride(_0{}, static_cast<int32_t>(operand.scale_row_stride)),
                  make_stride(_0{}, static_cast<int32_t>(operand.scale_k_stride)), int32_t{0}));
}

}  // namespace flashinfer::gemm::blackwell
