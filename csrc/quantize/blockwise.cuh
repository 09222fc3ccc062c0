// The quantizer for every format whose blocks are independent: one pass, no shared memory.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/common/prefetch.cuh"
#include "csrc/quantize/results.cuh"

namespace flashinfer::quantize {

inline constexpr uint32_t kBlockwiseThreads = 128;

// The first `chunk_blocks` thread blocks have a thread for each chunk, and the rest write padding.
// Without a gate, that fits in 32 registers, so the GPU runs full, and its loads alone saturate
// memory.
template <typename Recipe, typename Input>
__global__ void __launch_bounds__(kBlockwiseThreads)
    quantize_blockwise(uint32_t prefetched_chunks, uint32_t chunk_blocks, const Divisor row_chunks,
                       const __grid_constant__ Problem problem) {
  using Element = typename Reader<Input>::Element;
  // A small call mostly waits for memory, so this comes before any other arithmetic.
  const uint32_t first = blockIdx.x * kBlockwiseThreads;
  if (threadIdx.x == 0 && first < prefetched_chunks) {
    constexpr uint32_t kBytes = kChunkSize * sizeof(Element);
    prefetch_to_l2(static_cast<const char*>(problem.input) + first * kBytes,
                   min(prefetched_chunks - first, kBlockwiseThreads) * kBytes);
  }

  const uint32_t thread = first + threadIdx.x;
  if (blockIdx.x >= chunk_blocks) {
    return write_padding<Recipe>(problem, thread - chunk_blocks * kBlockwiseThreads);
  }
  const uint32_t row = row_chunks.quotient(thread);
  const uint32_t index = thread - row * row_chunks.value();
  Reader<Input> reader;
  reader.find(problem, row, index);
  if (!std::is_same_v<Input, Element> && first < kFirstWaveThreads) reader.prefetch();
  // Requests for one address queue up, so they must be few.
  if (problem.global.data && thread == 0) prefetch_to_l2(problem.global.data);
  pdl_wait();
  pdl_trigger();

  reader.load();
  const float global = Recipe::load_global(problem, row);
  const Destination<Recipe> destination(problem, row, index);
  const auto chunk = reader.chunk();
  destination.store(problem, chunk, Recipe::scale(problem, chunk.amax(), global));
}

template <typename Recipe, typename Input>
cudaError_t launch_blockwise(const Problem& problem, cudaStream_t stream, bool pdl) {
  const int64_t row_bytes =
      int64_t{problem.input_chunks} * kChunkSize * sizeof(typename Reader<Input>::Element);
  // A prefetch takes one range, which would include any gaps between the rows.
  const uint32_t prefetched_chunks =
      problem.row_stride_bytes == row_bytes && !problem.gated
          ? min(problem.rows * problem.input_chunks, kFirstWaveThreads)
          : 0;
  const Divisor row_chunks(padded_chunks<Recipe>(problem));
  const uint32_t chunk_blocks = ceil_div(problem.rows * row_chunks.value(), kBlockwiseThreads);
  const uint32_t padding_blocks = ceil_div(padding_threads<Recipe>(problem), kBlockwiseThreads);
  return launch<quantize_blockwise<Recipe, Input>>(
      {chunk_blocks + padding_blocks, kBlockwiseThreads, 0, stream, pdl}, prefetched_chunks,
      chunk_blocks, row_chunks, problem);
}

}  // namespace flashinfer::quantize
