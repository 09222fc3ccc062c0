// NVFP4 with a global scale of its own for each row, taken from that row's largest magnitude.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/common/prefetch.cuh"
#include "csrc/quantize/results.cuh"

namespace flashinfer::quantize {

inline constexpr uint32_t kPerTokenMaxThreads = 1024;

// A thread keeps this many chunks in registers while the row's maximum is found. Only what lies
// beyond them, in rows of more than 32768 elements, is read twice.
inline constexpr int kResidentChunks = 2;

// Blocks that hold NaN or infinity are left out, so that they spoil no other block of the row.
__device__ __forceinline__ float finite_max(float largest, float amax) {
  return amax <= FLT_MAX ? fmaxf(largest, amax) : largest;
}

// One thread block for each row, and after those the blocks that write padding.
template <typename Input>
__global__ void __launch_bounds__(kPerTokenMaxThreads)
    quantize_per_token(const __grid_constant__ Problem problem) {
  const uint32_t row = blockIdx.x;
  if (row >= problem.rows) {
    return write_padding<Nvfp4>(problem, (row - problem.rows) * blockDim.x + threadIdx.x);
  }
  const uint32_t row_chunks = padded_chunks<Nvfp4>(problem);
  const uint32_t first_reread = kResidentChunks * blockDim.x + threadIdx.x;
  Reader<Input> readers[kResidentChunks];
#pragma unroll
  for (int i = 0; i < kResidentChunks; ++i) {
    readers[i].find(problem, row, i * blockDim.x + threadIdx.x);
    if (row * blockDim.x < kFirstWaveThreads) readers[i].prefetch();
  }
  if (problem.global.data && row == 0 && threadIdx.x == 0) prefetch_to_l2(problem.global.data);
  pdl_wait();
  pdl_trigger();

#pragma unroll
  for (Reader<Input>& reader : readers) reader.load();
  const float inverse_range = usable_or_nan(Nvfp4::load_global(problem, row));

  float amax[kResidentChunks];
  float row_amax = 0.0f;
#pragma unroll
  for (int i = 0; i < kResidentChunks; ++i) {
    amax[i] = readers[i].chunk().amax();
    row_amax = finite_max(row_amax, amax[i]);
  }
#pragma unroll 1
  for (uint32_t index = first_reread; index < row_chunks; index += blockDim.x) {
    row_amax = finite_max(row_amax, read_chunk<Input>(problem, row, index).amax());
  }
  row_amax = block_amax(row_amax);

  // Both limits keep the two factors each other's reciprocal, and unlike fminf they pass NaN on.
  float token_scale = row_amax * inverse_range;
  if (token_scale < FLT_MIN) token_scale = FLT_MIN;
  float global = __frcp_rn(token_scale);
  if (problem.global.transformer_engine) {
    global = __fdiv_rn(__frcp_rn(inverse_range), row_amax);
    if (global > FLT_MAX) global = FLT_MAX;
    token_scale = __frcp_rn(global);
  }
  if (row_amax == 0.0f) {
    token_scale = 0.0f;
    global = NAN;  // Zeros stay zeros, and an infinity among them does not become one.
  }
  if (threadIdx.x == 0) problem.token_scales[row] = token_scale;

  const auto finish = [&](uint32_t index, const Chunk<Input>& chunk, float chunk_amax) {
    const Destination<Nvfp4> destination(problem, row, index);
    destination.store(problem, chunk, Nvfp4::scale(problem, chunk_amax, global));
  };
#pragma unroll
  for (int i = 0; i < kResidentChunks; ++i) {
    if (const uint32_t index = i * blockDim.x + threadIdx.x; index < row_chunks) {
      finish(index, readers[i].chunk(), amax[i]);
    }
  }
#pragma unroll 1
  for (uint32_t index = first_reread; index < row_chunks; index += blockDim.x) {
    const Chunk<Input> chunk = read_chunk<Input>(problem, row, index);
    finish(index, chunk, chunk.amax());
  }
}

template <typename Input>
cudaError_t launch_per_token(const Problem& problem, cudaStream_t stream, bool pdl) {
  const uint32_t wanted = round_up(ceil_div(padded_chunks<Nvfp4>(problem), kResidentChunks), 32);
  const uint32_t threads = min(wanted, kPerTokenMaxThreads);
  const uint32_t blocks = problem.rows + ceil_div(padding_threads<Nvfp4>(problem), threads);
  return launch<quantize_per_token<Input>>({blocks, threads, 0, stream, pdl}, problem);
}

}  // namespace flashinfer::quantize
