// The problems that the CUTLASS kernels take. All others go to the portable kernel.
#pragma once

#include <cstdint>
#include <vector>

#include "csrc/gemm/problem.h"

namespace flashinfer::gemm::blackwell {

inline bool is_supported(Format format, const Problem& p) {
  const bool plain = p.format == format && !p.is_grouped() &&
                     (p.batch == 1 || format == Format::kFp8) &&
                     p.b_layout == WeightLayout::kRowMajor && !p.a_scales_8x4 &&
                     !p.epilogue.row_scales && !p.epilogue.column_scales && !p.epilogue.bias &&
                     !p.batch_invariant && p.a.type == Fp8Type::kE4m3 && p.b.type == Fp8Type::kE4m3;
  // TMA stores the result in units of 16 bytes, and has no stride of 0.
  const bool aligned = reinterpret_cast<uintptr_t>(p.out) % 16 == 0 &&
                       (p.n | p.out_row_stride | p.out_batch_stride) % 8 == 0 &&
                       (p.batch == 1 || (p.a.batch_stride > 0 && p.b.batch_stride > 0));
  // The grid's second and third dimensions count tiles of 128 and batches.
  const bool fits_grid = p.batch <= UINT16_MAX && (p.m | p.n) / 128 < UINT16_MAX;
  if (!plain || !aligned || !fits_grid) return false;

  const OperandTraits traits = tokens_of(format);
  switch (traits.scale) {
    case ScaleType::kNone:
      return true;
    case ScaleType::kE4m3:
    case ScaleType::kUe8m0:
      // The MMA reads scales four at a time, and NaN in padding times a value of 0 would be NaN.
      return p.k % (4 * traits.block) == 0;
    case ScaleType::kFloat:
      // The 12.0 family also needs whole groups along N, which its kernel says for itself.
      return p.a.scale_rows_log2 == 0 && p.b.scale_rows_log2 == 7 && p.k % traits.block == 0 &&
             p.m * p.a.scale_row_stride + p.k / 128 * p.a.scale_k_stride <= INT32_MAX &&
             p.n / 128 * p.b.scale_row_stride + p.k / 128 * p.b.scale_k_stride <= INT32_MAX;
  }
  return false;
}

// Up to this M the time goes to reading the weights, which the portable kernel spreads over all SMs
// and a tile of 128 columns does not.
constexpr int kMostPortableRows = 32;

inline int first_supporting(const std::vector<Tactic>& tactics, const Problem& p,
                            const Device& device) {
  if (p.m <= kMostPortableRows) return kNoTactic;
  for (size_t index = 0; index < tactics.size(); ++index) {
    if (tactics[index].supports(p, device)) return static_cast<int>(index);
  }
  return kNoTactic;
}

}  // namespace flashinfer::gemm::blackwell
