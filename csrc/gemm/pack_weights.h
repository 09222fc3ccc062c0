// Repacks NVFP4 weights once into the order in which tensor cores consume them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace flashinfer::gemm {

// Packed weights are tiles of 16 rows by 64 columns, [N/16][ceil(K/64)]. As tensors of bytes they
// are values [N, roundup(K, 64) / 2] and scales [N, roundup(K, 64) / 16].
constexpr int kPackedTileRows = 16;
constexpr int kPackedTileColumns = 64;
constexpr int kPackedTileValueBytes = 512;
constexpr int kPackedTileScaleBytes = 64;

// `values` is contiguous [n, k/2], aligned to 8 bytes, and `scales` is e4m3 in the 128x4 layout.
// n and k are positive multiples of 16. The outputs are aligned to 16 bytes. The portable module
// defines this.
cudaError_t pack_nvfp4_weights(const void* values, const void* scales, int32_t n, int32_t k,
                               void* packed_values, void* packed_scales, cudaStream_t stream);

}  // namespace flashinfer::gemm
