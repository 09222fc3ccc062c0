// The quantizer for every format whose blocks are independent: one pass, no shared memory.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/quantize/recipes.cuh"

namespace flashinfer::quantize {

inline constexpr int kBlockwiseThreads = 256;

// A thread's rows lie this far apart, which makes their scales neighbours in the 128x4 layout.
inline constexpr uint32_t kRowSpacing = 32;

// Threads run along a row first. Each loads the same chunk of `kRows` rows before it uses any, to
// keep enough bytes in flight. Padding of the scale layout is quantized as zeros.
template <typename Recipe, typename Input, int kRows>
__global__ void __launch_bounds__(kBlockwiseThreads)
    quantize_blockwise(const __grid_constant__ Problem problem, uint32_t padded_rows,
                       uint32_t row_threads) {
  const uint32_t thread = blockIdx.x * kBlockwiseThreads + threadIdx.x;
  const uint32_t group = thread / row_threads;
  const uint32_t index = thread % row_threads;
  const uint32_t first_row = group / kRowSpacing * (kRowSpacing * kRows) + group % kRowSpacing;
  pdl_wait();
  pdl_trigger();

  Chunk<Input> chunks[kRows];
  float globals[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    chunks[i].load(problem, first_row + i * kRowSpacing, index);
    globals[i] = Recipe::load_global(problem, first_row + i * kRowSpacing);
  }
  // Within 128 rows, every layout and the shuffle are linear in steps of 32 rows.
  static_assert(128 % (kRowSpacing * kRows) == 0, "a thread's rows must share a 128x4 tile");
  auto to = Destination<Recipe>::of(problem, first_row, index);
  const auto step = Destination<Recipe>::of(problem, kRowSpacing, 0);
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const uint32_t row = first_row + i * kRowSpacing;
    const BlockScale scale = Recipe::scale(problem, chunks[i].amax(), globals[i]);
    if (row < padded_rows) store(problem, row, index, to, chunks[i], scale);
    to = {to.values + step.values, to.scale + step.scale};
  }
}

template <typename Recipe, typename Input, int kRows>
cudaError_t launch_rows(const Problem& problem, cudaStream_t stream, bool pdl) {
  constexpr uint32_t kTileRows = kRowSpacing * kRows;
  const uint32_t padded_rows = padded_scale_rows(problem.layout, problem.rows);
  const uint32_t row_threads = padded_chunks<Recipe>(problem);
  const uint64_t groups =
      padded_rows / kTileRows * kRowSpacing + min(padded_rows % kTileRows, kRowSpacing);
  const uint32_t blocks = ceil_div(groups * row_threads, kBlockwiseThreads);
  return launch<quantize_blockwise<Recipe, Input, kRows>>(
      {blocks, kBlockwiseThreads, 0, stream, pdl}, problem, padded_rows, row_threads);
}

template <typename Recipe, typename Input>
cudaError_t launch_blockwise(const Problem& problem, cudaStream_t stream, bool pdl) {
  // A small matrix finishes sooner spread over more threads.
  constexpr uint64_t kFewChunks = 1 << 19;
  return uint64_t{problem.rows} * problem.input_chunks <= kFewChunks
             ? launch_rows<Recipe, Input, 1>(problem, stream, pdl)
             : launch_rows<Recipe, Input, 4>(problem, stream, pdl);
}

}  // namespace flashinfer::quantize
