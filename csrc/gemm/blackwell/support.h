// The problems that the CUTLASS kernels take, and why they leave the others to the next module.
// None of this needs a GPU.
#pragma once

#include <cstdint>
#include <vector>

#include "csrc/gemm/problem.h"

namespace flashinfer::gemm::blackwell {

// The bytes of one batch of swizzled scales.
inline int64_t swizzled_scale_bytes(const Problem& p, int rows) {
  return scale_size(SfLayout::k128x4, rows, p.k / tokens_of(p.format).block);
}

// The workspace that scale_padding.cuh needs.
inline int64_t scale_copy_bytes(const Problem& p) {
  const OperandTraits traits = tokens_of(p.format);
  if (!traits.has_swizzled_scales() || p.k % (4 * traits.block) == 0) return 0;
  return p.batch * (swizzled_scale_bytes(p, p.m) + swizzled_scale_bytes(p, p.n));
}

inline const char* why_scales_unsupported(const Problem& p) {
  switch (tokens_of(p.format).scale) {
    case ScaleType::kNone:
      break;
    case ScaleType::kE4m3:
    case ScaleType::kUe8m0:
      if (p.a_scales_8x4) return "the tokens' scales are in the 8x4 layout";
      if (p.batch > 1 && (p.a.scale_batch_stride != swizzled_scale_bytes(p, p.m) ||
                          p.b.scale_batch_stride != swizzled_scale_bytes(p, p.n))) {
        return "the batches' scales do not follow each other";
      }
      if (scale_copy_bytes(p) > INT32_MAX) return "the scales are too many to copy";
      break;
    case ScaleType::kFloat:
      if (p.batch > 1) return "it has no batches of groupwise FP8";
      if (p.a.scale_rows_log2 != 0 || p.b.scale_rows_log2 != 7) {
        return "the scales' granularity is not (1, 128, 128)";
      }
      if (p.m * p.a.scale_row_stride + p.k / 128 * p.a.scale_k_stride > INT32_MAX ||
          p.n / 128 * p.b.scale_row_stride + p.k / 128 * p.b.scale_k_stride > INT32_MAX) {
        return "the scales' strides are too large";
      }
  }
  return nullptr;
}

inline bool is_aligned(const void* start, int64_t stride_bytes) {
  return (reinterpret_cast<uintptr_t>(start) | stride_bytes) % 16 == 0;
}

// Null if the kernel for the problem's format can run it.
inline const char* why_unsupported(const Problem& p) {
  const FormatTraits format = traits_of(p.format);
  if (format.tokens != format.weights) return "tokens and weights differ in their format";
  if (p.is_grouped()) return "it has no grouped GEMM";
  if (p.b_layout != WeightLayout::kRowMajor) return "the weights are shuffled";
  if (p.a.type != Fp8Type::kE4m3 || p.b.type != Fp8Type::kE4m3) return "an operand is e5m2";
  if (p.batch_invariant) return "the call is batch-invariant";
  // TMA moves units of 16 bytes, and has no stride of 0.
  if (p.has_odd_rows()) return "K is not a multiple of 32";
  if (p.n % 8) return "N is not a multiple of 8";
  if (!is_aligned(p.out, (p.out_row_stride | p.out_batch_stride) * 2)) {
    return "the result's rows are not aligned to 16 bytes";
  }
  const Epilogue& e = p.epilogue;
  if (!is_aligned(e.column_scales, e.column_scale_stride * 4ll) ||
      !is_aligned(e.bias, e.bias_stride * 2ll)) {
    return "the bias or the column scales are not aligned to 16 bytes";
  }
  if (p.batch > 1 && (p.a.batch_stride <= 0 || p.b.batch_stride <= 0)) {
    return "the batches share an operand";
  }
  // The grid's second and third dimensions count tiles of 128 and batches.
  if (p.batch > UINT16_MAX || (p.m | p.n) / 128 >= UINT16_MAX) return "the grid would be too large";
  return why_scales_unsupported(p);
}

inline int first_supporting(const std::vector<Tactic>& tactics, const Problem& p,
                            const Device& device) {
  for (size_t index = 0; index < tactics.size(); ++index) {
    if (tactics[index].supports(p, device)) return static_cast<int>(index);
  }
  return kNoTactic;
}

// Null if one of the tactics should have the problem without tuning.
inline const char* why_not_default(const std::vector<Tactic>& tactics, const Problem& p,
                                   const Device& device) {
  if (const char* reason = why_unsupported(p)) return reason;
  if (first_supporting(tactics, p, device) == kNoTactic) return "it has no kernel for this format";
  // The time then goes to reading the weights, which a tile of 128 columns spreads over too few
  // SMs.
  return p.m <= 32 ? "M is 32 or less" : nullptr;
}

}  // namespace flashinfer::gemm::blackwell
