// Copies linear scales into the 128x4 layout.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace flashinfer::quantize {

struct Interleaving {
  const void* linear;      // Contiguous [matrices, rows, cols].
  void* interleaved;       // Aligned to 16 bytes. Each matrix is padded with zeros on its own.
  uint32_t element_bytes;  // 1 or 2.
  uint32_t matrices;
  uint32_t rows;
  uint32_t cols;
  uint32_t shuffle_group;  // Rows move within groups of 16 or 32, or stay in groups of 8.
};

// Launches on the current device. The result must have from 1 to below 2^31 elements.
cudaError_t launch_interleave(const Interleaving& problem, cudaStream_t stream);

}  // namespace flashinfer::quantize
