// A kernel whose result goes to cuBLAS.

#include <cublas_v2.h>

__global__ void count_kernel(float* out) { out[threadIdx.x] = threadIdx.x + 1; }

// Writes 1 to 32 to device memory, and returns the sum of their squares; or -1 if cuBLAS fails.
extern "C" int probe(float* out) {
  count_kernel<<<1, 32>>>(out);
  cublasHandle_t handle;
  if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) return -1;
  float sum = -1;
  cublasSdot(handle, 32, out, 1, out, 1, &sum);
  cublasDestroy(handle);
  return static_cast<int>(sum);
}
