#include <cub/device/device_reduce.cuh>

__global__ void fill(int* values) { values[threadIdx.x] = 1; }

extern "C" int sum(void* scratch, size_t bytes, int* values, int* result) {
  fill<<<1, 32>>>(values);
  return cub::DeviceReduce::Sum(scratch, bytes, values, result, 32);
}
