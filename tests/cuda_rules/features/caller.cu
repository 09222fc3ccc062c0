#include "tests/cuda_rules/features/generated.h"

__device__ int triple(int x);

__global__ void call_kernel(int* out) { *out = triple(kGenerated); }

// Writes 42 to device memory.
extern "C" int probe(int* out) {
  call_kernel<<<1, 1>>>(out);
  return cudaGetLastError();
}
