// The quantizer for every format whose blocks are independent: one pass, no shared memory.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/quantize/recipes.cuh"

namespace flashinfer::quantize {

inline constexpr int kBlockwiseThreads = 128;

// One thread for each chunk of the scale layout, whose padding is quantized as zeros. That fits in
// 32 registers, so the GPU runs full, and its loads alone saturate memory.
template <typename Recipe, typename Input>
__global__ void __launch_bounds__(kBlockwiseThreads)
    quantize_blockwise(const __grid_constant__ Problem problem, uint32_t padded_rows,
                       uint32_t row_chunks) {
  const uint32_t thread = blockIdx.x * kBlockwiseThreads + threadIdx.x;
  const uint32_t row = thread / row_chunks;
  const uint32_t index = thread % row_chunks;
  pdl_wait();
  pdl_trigger();

  Chunk<Input> chunk;
  chunk.load(problem, row, index);
  const BlockScale scale = Recipe::scale(problem, chunk.amax(), Recipe::load_global(problem, row));
  if (row < padded_rows) store<Recipe>(problem, row, index, chunk, scale);
}

template <typename Recipe, typename Input>
cudaError_t launch_blockwise(const Problem& problem, cudaStream_t stream, bool pdl) {
  const uint32_t padded_rows = padded_scale_rows(problem.layout, problem.rows);
  const uint32_t row_chunks = padded_chunks<Recipe>(problem);
  const uint32_t blocks = ceil_div(padded_rows * row_chunks, kBlockwiseThreads);
  return launch<quantize_blockwise<Recipe, Input>>({blocks, kBlockwiseThreads, 0, stream, pdl},
                                                   problem, padded_rows, row_chunks);
}

}  // namespace flashinfer::quantize
