#include "squares.h"

namespace {

__global__ void add_squares(int* sum) { atomicAdd(sum, (threadIdx.x + 1) * (threadIdx.x + 1)); }

}  // namespace

cudaError_t sum_of_squares(int n, int* sum) {
  if (n < 1 || n > 1024) return cudaErrorInvalidValue;
  int* on_device;
  cudaError_t status = cudaMalloc(&on_device, sizeof(int));
  if (status != cudaSuccess) return status;
  cudaMemset(on_device, 0, sizeof(int));
  add_squares<<<1, n>>>(on_device);
  cudaMemcpy(sum, on_device, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(on_device);
  return cudaGetLastError();
}
