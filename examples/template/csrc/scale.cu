// This file includes nothing of PyTorch, so it is compiled once for all of its versions.

#include "scale.h"

namespace {

constexpr int kThreads = 256;

__global__ void scale_kernel(const float* x, float factor, float* y, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}

}  // namespace

cudaError_t launch_scale(const float* x, float factor, float* y, int64_t n, cudaStream_t stream) {
  if (n > 0) scale_kernel<<<(n + kThreads - 1) / kThreads, kThreads, 0, stream>>>(x, factor, y, n);
  return cudaGetLastError();
}
