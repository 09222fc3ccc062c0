// What the 32 lanes of a warp work out together.
#pragma once

#include <cstdint>

#include "csrc/common/arithmetic.h"

namespace flashinfer {

#ifdef __CUDACC__
// The sum of this lane's value and those of the lanes before it.
__device__ __forceinline__ uint32_t sum_up_to_lane(uint32_t value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const uint32_t earlier = __shfl_up_sync(~0u, value, distance);
    if (threadIdx.x % 32 >= distance) value += earlier;
  }
  return value;
}
#endif

// For how many lanes `holds(lane)` is true. The host asks for each in turn.
template <class Holds>
FLASHINFER_HOST_DEVICE int count_lanes(Holds holds) {
#ifdef __CUDA_ARCH__
  return __popc(__ballot_sync(~0u, holds(threadIdx.x % 32)));
#else
  int count = 0;
  for (int lane = 0; lane < 32; ++lane) count += holds(lane);
  return count;
#endif
}

}  // namespace flashinfer
