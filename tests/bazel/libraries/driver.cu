// Calls the driver API: a plain function, a versioned one, and one for per-thread streams.

#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <cuda.h>

__global__ void fill(int* out) { *out = 1; }

extern "C" CUresult fill_new(CUdeviceptr* out) {
  if (const CUresult status = cuInit(0)) return status;
  if (const CUresult status = cuMemAlloc(out, sizeof(int))) return status;
  fill<<<1, 1>>>(reinterpret_cast<int*>(*out));
  return cuStreamSynchronize(nullptr);
}
