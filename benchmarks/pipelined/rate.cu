// Nothing but independent mma.sync on registers, which is as fast as a GPU runs that instruction.
#include "csrc/gemm/mma.cuh"

namespace {

constexpr int kThreads = 256, kMmas = 32, kRounds = 4096;

__global__ void __launch_bounds__(kThreads) multiply(const uint32_t* pairs, float* out) {
  uint32_t weights[2][4], tokens[kMmas];
  pairs += threadIdx.x * (8 + kMmas);
  for (int i = 0; i < 8; ++i) weights[i / 4][i % 4] = *pairs++;
  for (uint32_t& pair : tokens) pair = *pairs++;
  float sums[kMmas][4] = {};
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
#pragma unroll
    for (int i = 0; i < kMmas; ++i) {
      flashinfer::gemm::mma<false>(sums[i], weights[i % 2], tokens + i / 2 * 2);
    }
  }
  float total = 0.0f;
#pragma unroll
  for (int i = 0; i < 4 * kMmas; ++i) total += sums[i / 4][i % 4];
  out[threadIdx.x] = total;
}

}  // namespace

// Reads 20480 bf16 values and writes 256 floats. Returns the operations that it has launched.
extern "C" double launch(const uint32_t* pairs, float* out, int blocks, cudaStream_t stream) {
  multiply<<<blocks, kThreads, 0, stream>>>(pairs, out);
  return 2.0 * 16 * 8 * 16 * kMmas * kRounds * (kThreads / 32) * blocks;
}
