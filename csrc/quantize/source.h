// What every quantizer reads: rows of numbers, and perhaps a scale.
#pragma once

#include <cfloat>
#include <cstdint>

#include "csrc/common/arithmetic.h"

namespace flashinfer::quantize {

// A thread's share of a row: one NVFP4 block, or half of an MX block.
inline constexpr int kChunkSize = 16;

enum class InputType { kFloat16, kBFloat16, kFloat32, kE4m3 };

struct Source {
  const void* input;
  InputType input_type;
  int64_t row_stride_bytes;
  uint32_t rows;
  uint32_t input_chunks;  // In a row, or in each half of a gated one.
  // A gated row is `gate` followed by `up`, in 16 bits, and stands for silu(gate) * up.
  bool gated = false;
};

// Whether a number can serve as a scale: it and its reciprocal are positive and finite.
FLASHINFER_HOST_DEVICE bool is_usable_scale(float scale) {
  return scale >= FLT_MIN && scale <= FLT_MAX;
}

}  // namespace flashinfer::quantize
