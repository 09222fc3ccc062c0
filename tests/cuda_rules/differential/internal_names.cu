// Names with internal linkage, and CUB's, which spell out the list of architectures.

#include <cub/util_namespace.cuh>
#include <cub/version.cuh>

CUB_NAMESPACE_BEGIN
template <typename T>
__global__ void in_cub(int* out) {
  *out = T::kValue;
}
CUB_NAMESPACE_END

namespace {

struct Hidden {
  static constexpr int kValue = 3;
};

__device__ int counter = 5;

__global__ void count(int* out) { *out = counter++; }

}  // namespace

static __global__ void clear(int* out) { *out = 0; }

void launch_all(int* out) {
  cub::in_cub<Hidden><<<1, 1>>>(out);
  count<<<1, 1>>>(out);
  clear<<<1, 1>>>(out);
}
