// Brings memory into L2 ahead of its use. These are only hints, so they may come before the PDL
// wait. There they hide the latency of memory behind the end of the previous kernel.
#pragma once

#include <cstdint>

namespace flashinfer {

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// For one thread to ask for a range. Both arguments are multiples of 16. Below 9.0 it does nothing.
__device__ __forceinline__ void prefetch_to_l2(const void* start, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

}  // namespace flashinfer
