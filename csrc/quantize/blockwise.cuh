// The quantizer for every format whose blocks are independent: one pass, no shared memory.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/common/prefetch.cuh"
#include "csrc/quantize/results.cuh"

namespace flashinfer::quantize {

inline constexpr int kBlockwiseThreads = 128;

// The first `chunk_blocks` thread blocks have a thread for each chunk, and the rest write padding.
// That fits in 32 registers, so the GPU runs full, and its loads alone saturate memory.
template <typename Recipe, typename Input>
__global__ void __launch_bounds__(kBlockwiseThreads)
    quantize_blockwise(const __grid_constant__ Problem problem, uint32_t chunk_blocks,
                       uint32_t row_chunks) {
  const uint32_t thread = blockIdx.x * kBlockwiseThreads + threadIdx.x;
  if (blockIdx.x >= chunk_blocks) {
    return write_padding<Recipe>(problem, thread - chunk_blocks * kBlockwiseThreads);
  }
  const uint32_t row = thread / row_chunks;
  const uint32_t index = thread % row_chunks;
  const uint4* source = Chunk<Input>::find(problem, row, index);
  const float* global_source = Recipe::find_global(problem, row);
  if (source && in_first_wave()) prefetch_to_l2(source);
  if (global_source && index == 0) prefetch_to_l2(global_source);
  const Destination<Recipe> destination(problem, row, index);
  pdl_wait();
  pdl_trigger();

  Chunk<Input> chunk;
  chunk.load(source);
  const float global = global_source ? *global_source : problem.global.value;
  destination.store(problem, chunk, Recipe::scale(problem, chunk.amax(), global));
}

template <typename Recipe, typename Input>
cudaError_t launch_blockwise(const Problem& problem, cudaStream_t stream, bool pdl) {
  const uint32_t row_chunks = padded_chunks<Recipe>(problem);
  const uint32_t chunk_blocks = ceil_div(problem.rows * row_chunks, kBlockwiseThreads);
  const uint32_t padding_blocks = ceil_div(padding_threads<Recipe>(problem), kBlockwiseThreads);
  return launch<quantize_blockwise<Recipe, Input>>(
      {chunk_blocks + padding_blocks, kBlockwiseThreads, 0, stream, pdl}, problem, chunk_blocks,
      row_chunks);
}

}  // namespace flashinfer::quantize
