// CUTLASS reaches the driver through the runtime, except for this one call when it makes a TMA
// descriptor. Answering it here keeps libcuda out of the modules' dependencies.
#include <cuda.h>
#include <cuda_runtime_api.h>

CUresult cuDriverGetVersion(int* version) {
  return cudaDriverGetVersion(version) == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
