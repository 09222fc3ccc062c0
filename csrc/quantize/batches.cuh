// The block-scaled quantizers for a batch of matrices, of which only the first rows may count.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/quantize/results.cuh"

namespace flashinfer::quantize {

inline constexpr uint32_t kBatchThreads = 256;

// Only the GPU knows how many rows count, and most may not. So the grid just fills the GPU, and its
// warps take turns at the pieces, of 32 chunks, that do. A warp walks through the matrices 32 at a
// time, with a lane for each.
template <typename Recipe, typename Input>
__global__ void __launch_bounds__(kBatchThreads)
    quantize_batches(const Divisor row_chunks, const __grid_constant__ Problem problem) {
  const Batch& batch = problem.batch;
  const uint32_t lane = threadIdx.x % 32, warps = gridDim.x * (kBatchThreads / 32);
  const uint32_t padding_rows = padded_scale_rows(problem.layout, batch.rows) - batch.rows;
  uint32_t piece = (blockIdx.x * kBatchThreads + threadIdx.x) / 32;
  pdl_wait();
  pdl_trigger();

  for (uint32_t first = 0; first < batch.size; first += 32) {
    uint32_t rows = first + lane < batch.size ? batch.rows : 0;
    if (rows && batch.row_counts)
      rows = min(rows, uint32_t(max(batch.row_counts[first + lane], 0)));
    const uint32_t pieces = ceil_div(rows * row_chunks.value(), 32u);
#if __CUDA_ARCH__ >= 800
    if (const uint32_t all = __reduce_add_sync(~0u, pieces); piece >= all) {
      piece -= all;
      continue;
    }
#endif
    uint32_t end = pieces;
#pragma unroll
    for (uint32_t step = 1; step < 32; step *= 2) {
      const uint32_t earlier = __shfl_up_sync(~0u, end, step);
      if (lane >= step) end += earlier;
    }
    const uint32_t total = __shfl_sync(~0u, end, 31);
    for (; piece < total; piece += warps) {
      const uint32_t owner = __popc(__ballot_sync(~0u, end <= piece)), matrix = first + owner;
      uint32_t index = (piece - __shfl_sync(~0u, end - pieces, owner)) * 32 + lane;
      uint32_t row = row_chunks.divide(index);
      row = row < __shfl_sync(~0u, rows, owner) ? matrix * batch.rows + row : problem.rows;
      Reader<Input> reader;
      reader.find(problem, row, index);
      reader.load();
      const float global = Recipe::load_global(problem, matrix);
      const Destination<Recipe> destination(problem, row, index, matrix * padding_rows);
      const auto chunk = reader.chunk();
      destination.store(problem, chunk, Recipe::scale(problem, chunk.amax(), global));
    }
    piece -= total;
  }
}

template <typename Recipe, typename Input>
cudaError_t launch_batches_of(const Problem& problem, cudaStream_t stream, bool pdl) {
  constexpr auto kKernel = quantize_batches<Recipe, Input>;
  const Batch& batch = problem.batch;
  if (!batch.row_counts && padded_scale_rows(problem.layout, batch.rows) != batch.rows) {
    const int64_t size = scale_size(problem.layout, batch.rows, row_blocks<Recipe>(problem));
    FLASHINFER_TRY(cudaMemsetAsync(problem.scales, 0, batch.size * size, stream));
  }
  int device = 0, sms = 0, blocks_per_sm = 0;
  FLASHINFER_TRY(cudaGetDevice(&device));
  FLASHINFER_TRY(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device));
  FLASHINFER_TRY(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, kKernel, kBatchThreads, 0));
  const Divisor row_chunks(padded_chunks<Recipe>(problem));
  const uint32_t pieces = batch.size * ceil_div(batch.rows * row_chunks.value(), 32u);
  const uint32_t blocks = min(ceil_div(pieces, kBatchThreads / 32), uint32_t(sms * blocks_per_sm));
  return launch<kKernel>({blocks, kBatchThreads, 0, stream, pdl}, row_chunks, problem);
}

template <typename Recipe>
cudaError_t launch_batches(const Problem& problem, cudaStream_t stream, bool pdl) {
  const auto launch = [&](auto input) {
    return launch_batches_of<Recipe, decltype(input)>(problem, stream, pdl);
  };
  return problem.gated ? for_gated_input<Rounding::kOnce>(problem, launch)
                       : for_16_bit_input(problem, launch);
}

}  // namespace flashinfer::quantize
