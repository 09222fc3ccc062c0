// What the binding hands to the quantizer kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cfloat>
#include <cstdint>

#include "csrc/common/scale_layout.h"

namespace flashinfer::quantize {

// A thread's share of a row: one NVFP4 block, or half of an MX block.
inline constexpr int kChunkSize = 16;

// Per token, each row gets a global scale of its own from its largest magnitude, and the given one
// is the inverse of the range that rows are scaled to.
enum class Format { kNvfp4, kNvfp4PerToken, kMxfp4, kMxfp8 };

enum class InputType { kFloat16, kBFloat16, kFloat32, kE4m3 };

// The factor that NVFP4 multiplies into its block scales.
struct GlobalScale {
  const float* data = nullptr;  // Null selects `value`.
  float value = 1.0f;
  bool per_row = false;
  bool inverted = false;
  bool transformer_engine = false;  // Orders the roundings as Transformer Engine does.
};

// Whether a number can serve as a global scale: it and its reciprocal are positive and finite.
FLASHINFER_HOST_DEVICE bool is_usable_scale(float global) {
  return global >= FLT_MIN && global <= FLT_MAX;
}

struct Problem {
  const void* input;
  InputType input_type;
  int64_t row_stride_bytes;
  uint32_t rows;
  uint32_t input_chunks;   // In a row of the input.
  uint32_t output_chunks;  // In a row of the output, which is filled up with zeros.

  Format format;
  void* values;
  uint8_t* scales;
  SfLayout layout;
  bool shuffle = false;        // Writes row r to `shuffled_row(r)`.
  bool hardware_e2m1 = false;  // Uses the conversion instruction, if the image has it.

  GlobalScale global;
  float* token_scales = nullptr;
};

// Launches on the current device. Each module defines it for its formats, and refuses the others.
// The problem must have at least one chunk and, padding included, fewer than 2^31.
cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl);

}  // namespace flashinfer::quantize
