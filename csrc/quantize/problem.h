// What the binding hands to the kernels of the block-scaled formats.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "csrc/common/scale_layout.h"
#include "csrc/quantize/source.h"

namespace flashinfer::quantize {

// Per token, each row gets a global scale of its own from its largest magnitude, and the given one
// is the inverse of the range that rows are scaled to.
enum class Format { kNvfp4, kNvfp4PerToken, kMxfp4, kMxfp8 };

// The factor that NVFP4 multiplies into its block scales.
struct GlobalScale {
  const float* data = nullptr;  // Null selects `value`.
  float value = 1.0f;
  bool per_row = false;  // Or, in a batch, per matrix.
  bool inverted = false;
  bool transformer_engine = false;  // Orders the roundings as Transformer Engine does.
};

// Cuts the rows into matrices, whose scales are each padded on their own.
struct Batch {
  uint32_t size = 0;  // 0 if the rows are one matrix.
  uint32_t rows = 0;  // Of each matrix.
  // If given, only so many rows of each matrix are read and written, and no rows of padding.
  const int32_t* row_counts = nullptr;
};

struct Problem : Source {
  uint32_t output_chunks;  // In a row of the output, which is filled up with zeros.

  Format format;
  void* values;
  uint8_t* scales;
  SfLayout layout;
  bool shuffle = false;        // Writes row r to `shuffled_row(r)`.
  bool hardware_e2m1 = false;  // Uses the conversion instruction, if the image has it.

  GlobalScale global;
  float* token_scales = nullptr;
  Batch batch;
};

// Launches on the current device. Each module defines it for its formats, and refuses the others.
// The problem must have at least one chunk and, padding included, fewer than 2^31.
cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl);

}  // namespace flashinfer::quantize
