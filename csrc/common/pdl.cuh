// The device side of programmatic dependent launch (PDL). Both calls vanish from images below 9.0,
// which `launch` therefore never starts early.
#pragma once

namespace flashinfer {

// The first virtual architecture whose images hold the wait, as cudaFuncAttributes counts it.
inline constexpr int kFirstPdlPtxVersion = 90;

// Blocks until the previous kernel of the stream has finished and its writes are visible. Global
// memory must be neither read nor written before it. Loads through `__ldg` or a `const
// __restrict__` pointer claim that memory never changes, so the compiler may move them above the
// wait.
__device__ __forceinline__ void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel of the stream start once every block has called this or ended. That kernel's
// own wait still covers all of this one.
__device__ __forceinline__ void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace flashinfer
