// Brings memory into a cache ahead of its use. Hints for L2 may come before the PDL
// wait. There they hide the latency of memory behind the end of the previous kernel.
#pragma once

#include <cstdint>

namespace flashinfer {

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Only after the wait, since L1 does not see what other SMs write.
__device__ __forceinline__ void prefetch_to_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// For one thread to ask for a range. Both arguments are multiples of 16. Below 9.0 it does nothing.
__device__ __forceinline__ void prefetch_to_l2(const void* start, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

}  // namespace flashinfer
