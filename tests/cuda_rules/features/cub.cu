// CUB and Thrust choose kernels and name them by the list of architectures.

#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

#include <cub/block/block_scan.cuh>

__global__ void scan_kernel(int* out) {
  cub::BlockScan<int, 32>().InclusiveSum(1, out[threadIdx.x]);
}

// Writes 1 to 32 to device memory, and returns their sum.
extern "C" int probe(int* out) {
  scan_kernel<<<1, 32>>>(out);
  return thrust::reduce(thrust::device, out, out + 32);
}
