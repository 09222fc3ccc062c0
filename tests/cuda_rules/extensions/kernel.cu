#include <cuda_runtime.h>

__global__ void mark(int* out) { *out = 7; }

// Launches only if there is somewhere to write, so that it runs without a GPU.
int runtime_major(int* out) {
  if (out) mark<<<1, 1>>>(out);
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return version / 1000;
}
