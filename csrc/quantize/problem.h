// What the bindings hand to the quantizer kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "csrc/common/scale_layout.h"

namespace flashinfer::quantize {

// A thread's share of a row: one NVFP4 block, or half of an MX block.
inline constexpr int kChunkSize = 16;

enum class InputType { kFloat16, kBFloat16, kE4m3 };

// The factor that NVFP4 multiplies into its block scales.
struct GlobalScale {
  const float* data = nullptr;  // Null selects `value`.
  float value = 1.0f;
  bool per_row = false;
  bool inverted = false;
  bool transformer_engine = false;  // Orders the roundings as Transformer Engine does.
};

struct Problem {
  const void* input;
  InputType input_type;
  int64_t row_stride_bytes;
  uint32_t rows;
  uint32_t input_chunks;   // In a row of the input.
  uint32_t output_chunks;  // In a row of the output, which is filled up with zeros.

  void* values;
  uint8_t* scales;
  SfLayout layout;
  bool shuffle = false;        // Writes row r to `shuffled_row(r)`.
  bool hardware_e2m1 = false;  // Uses the conversion instruction, if the image has it.

  GlobalScale global;
  float* token_scales = nullptr;
};

// Each launches on the current device. The problem must have at least one chunk and, padding
// included, fewer than 2^31.
cudaError_t nvfp4(const Problem& problem, cudaStream_t stream, bool pdl);
cudaError_t nvfp4_per_token(const Problem& problem, cudaStream_t stream, bool pdl);
cudaError_t mxfp4(const Problem& problem, cudaStream_t stream, bool pdl);
cudaError_t mxfp8(const Problem& problem, cudaStream_t stream, bool pdl);

}  // namespace flashinfer::quantize
