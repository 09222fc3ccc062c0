#include <cuda.h>
#include <export.h>

#ifdef CUTLASS_GDC_ENABLED
#error "The package's own build does not set this."
#endif

__global__ void empty_before_hopper(int* out) {
#if __CUDA_ARCH__ >= 900
  *out = 1;
#endif
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
__global__ void absent_before_hopper(int* out) { *out = 2; }

EXPORT void launch(int* out) { absent_before_hopper<<<1, 1>>>(out); }
#endif

void never_written();

EXPORT void call_missing() {
  cuInit(0);
  never_written();
}
