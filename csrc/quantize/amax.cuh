// The largest of the magnitudes that threads hold. They are compared as integers, among which NaN
// is the greatest, so it is passed on.
#pragma once

#include <cstdint>

namespace flashinfer::quantize {

__device__ __forceinline__ float larger_amax(float one, float other) {
  return __uint_as_float(max(__float_as_uint(one), __float_as_uint(other)));
}

// Over each run of `lanes` neighbours, a power of two. The whole warp must call it.
__device__ __forceinline__ float lanes_amax(float amax, uint32_t lanes) {
#pragma unroll
  for (uint32_t step = 1; step < 32; step *= 2) {
    if (step >= lanes) break;
    amax = larger_amax(amax, __shfl_xor_sync(~0u, amax, step));
  }
  return amax;
}

__device__ __forceinline__ float warp_amax(float amax) {
#if __CUDA_ARCH__ >= 800
  return __uint_as_float(__reduce_max_sync(~0u, __float_as_uint(amax)));
#else
  return lanes_amax(amax, 32);
#endif
}

// The whole thread block, of whole warps, must call it, and synchronize before it does so again.
__device__ __forceinline__ float block_amax(float amax) {
  __shared__ float of_warp[32];
  const uint32_t lane = threadIdx.x % 32;
  amax = warp_amax(amax);
  if (lane == 0) of_warp[threadIdx.x / 32] = amax;
  __syncthreads();
  return warp_amax(lane < blockDim.x / 32 ? of_warp[lane] : 0.0f);
}

}  // namespace flashinfer::quantize
