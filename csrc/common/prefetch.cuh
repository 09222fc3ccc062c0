// Brings memory into L2 ahead of its use.
#pragma once

namespace flashinfer {

// Only a hint, so it may come before the PDL wait. There it hides the latency of memory behind the
// end of the previous kernel.
__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace flashinfer
