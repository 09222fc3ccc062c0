// The block-scaled MMA reads scales four at a time. Where K ends among the four, the values beyond
// it are 0, but a NaN in the scales' padding would still make the sums NaN. So such a GEMM reads
// copies of the scales whose padding is cleared.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/gemm/blackwell/support.h"

namespace flashinfer::gemm::blackwell {

struct ScaleCopy {
  static constexpr uint32_t kThreads = 256;
  static constexpr uint32_t kTileVectors = 512 / sizeof(uint4);

  const uint4* a;
  const uint4* b;
  uint4* copies;  // Those of A, and then those of B.
  uint32_t a_vectors;
  uint32_t vectors;
  Divisor row_tiles;
  uint32_t last_mask;  // For a word of a last tile, which has the four scales of one row.
};

static __global__ void __launch_bounds__(ScaleCopy::kThreads) copy_scales(const ScaleCopy copy) {
  const uint32_t index = blockIdx.x * ScaleCopy::kThreads + threadIdx.x;
  uint32_t tile = index / ScaleCopy::kTileVectors;
  copy.row_tiles.divide(tile);
  const uint32_t mask = tile + 1 == copy.row_tiles.value() ? copy.last_mask : ~0u;
  pdl_wait();
  pdl_trigger();
  if (index >= copy.vectors) return;
  const uint4 words = index < copy.a_vectors ? copy.a[index] : copy.b[index - copy.a_vectors];
  copy.copies[index] = {words.x & mask, words.y & mask, words.z & mask, words.w & mask};
}

// Makes the copies in the workspace, if the problem needs them, and points it to them.
inline cudaError_t clear_scale_padding(Problem& p, const LaunchContext& context) {
  const uint32_t vectors = scale_copy_bytes(p) / sizeof(uint4);
  if (vectors == 0) return cudaSuccess;
  const uint32_t blocks = p.k / tokens_of(p.format).block;
  const ScaleCopy copy{static_cast<const uint4*>(p.a.scales),
                       static_cast<const uint4*>(p.b.scales),
                       static_cast<uint4*>(context.workspace),
                       uint32_t(p.batch * swizzled_scale_bytes(p, p.m) / sizeof(uint4)),
                       vectors,
                       Divisor(ceil_div(blocks, 4u)),
                       (1u << blocks % 4 * 8) - 1};
  p.a.scales = copy.copies;
  p.b.scales = copy.copies + copy.a_vectors;
  return launch<copy_scales>(
      {ceil_div(vectors, copy.kThreads), copy.kThreads, 0, context.stream, context.pdl}, copy);
}

}  // namespace flashinfer::gemm::blackwell
