#include <export.h>

__device__ int twice(int x);

__global__ void double_it(int* x) { *x = twice(*x); }

EXPORT void launch(int* x) { double_it<<<1, 1>>>(x); }
