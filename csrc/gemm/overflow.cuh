// Repairs the results that overflowed on their way.
//
// An MXFP8 value can be as large as 2^135, which neither bf16 nor a float holds, while its product
// with a small one is ordinary. The mainloops let such values become infinite, which no later step
// can hide. A kernel then has only to look for sums that are not finite, and works those out again
// here, slowly, with the exponents added first.
#pragma once

#include <cstdint>

#include "csrc/gemm/epilogue.cuh"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm {

FLASHINFER_HOST_DEVICE constexpr bool may_overflow(Format format) {
  return traits_of(format).tokens == Encoding::kMxfp8 ||
         traits_of(format).weights == Encoding::kMxfp8;
}

// Stops at the first NaN, so that operands full of them take little time.
__device__ __forceinline__ float wide_range_sum(const Problem& p, int row, int column) {
  constexpr int kBlock = traits_of(Encoding::kMxfp8).block;
  if (p.b_layout == WeightLayout::kShuffled) column = shuffled_row(column);
  const auto bytes = [](const void* data) { return static_cast<const uint8_t*>(data); };
  const uint8_t* a = bytes(p.a.data) + row * p.a.row_stride;
  const uint8_t* b = bytes(p.b.data) + column * p.b.row_stride;
  const int blocks = p.k / kBlock;
  double sum = 0;
#pragma unroll 1
  for (int block = 0; block < blocks && !isnan(sum); ++block) {
    const int of_a = bytes(p.a.scales)[scale_index(p.a_scale_layout(), row, block, blocks)];
    const int of_b = bytes(p.b.scales)[scale_index(SfLayout::k128x4, column, block, blocks)];
    float part = max(of_a, of_b) == 0xFF ? NAN : 0.0f;
#pragma unroll 1
    for (int i = 0; i < kBlock; ++i) {
      const __half2 both = as_half2(e4m3_pair_to_fp16x2(*a++ | *b++ << 8, 0));
      part += __low2float(both) * __high2float(both);
    }
    sum += part * __hiloint2double((of_a + of_b - 2 * 127 + 1023) << 20, 0);
  }
  return sum;
}

// Replaces `result`, the rounded element of the output at this row and column, if it is not finite.
template <Format kFormat>
__device__ __forceinline__ void repair(const Problem& p, int row, int column,
                                       volatile uint16_t& result) {
  static_assert(traits_of(kFormat).tokens == traits_of(kFormat).weights,
                "wide_range_sum reads both operands as MXFP8");
  const uint16_t exponent = p.epilogue.out_type == OutputType::kFp16 ? 0x7C00 : 0x7F80;
  if ((result & exponent) != exponent) return;
  result =
      ColumnEpilogue(p, column, TensorScale(p).times(1.0f))(row, wide_range_sum(p, row, column));
}

}  // namespace flashinfer::gemm
