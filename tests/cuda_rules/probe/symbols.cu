// Everything whose name the host and the device must agree on, although they are compiled apart.

#include <cuda_runtime.h>

__constant__ int probe_table[2] = {5, 7};

namespace {

__device__ int anonymous_variable = 11;

__global__ void anonymous_kernel(int* out) { out[0] = probe_table[1] + anonymous_variable; }

struct AnonymousType {
  static constexpr int kValue = 13;
};

}  // namespace

template <typename T>
__global__ void template_kernel(int* out) {
  out[1] = T::kValue;
}

static __global__ void static_kernel(int* out, signed char minus_one) {
  out[2] = minus_one;
#ifdef __CUDA_ARCH__
  out[3] = __CUDA_ARCH__;
#endif
}

void (*probe_hook)(int*) = nullptr;

// Writes 31, 13, -1, the architecture of the loaded image, and 17 to device memory.
extern "C" int probe(int* out) {
  const int table[2] = {0, 19};
  const int variable = 12;
  cudaMemcpyToSymbol(probe_table, table, sizeof(table));
  cudaMemcpyToSymbol(anonymous_variable, &variable, sizeof(variable));
  anonymous_kernel<<<1, 1>>>(out);
  template_kernel<AnonymousType><<<1, 1>>>(out);
  static_kernel<<<1, 1>>>(out, -1);
  probe_hook(out);
  return cudaGetLastError();
}
