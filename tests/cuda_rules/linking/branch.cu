// Compiled twice, under two names. Both kernels count in the same variable.

__device__ int bump();

namespace BRANCH {

__global__ void branch_kernel(int* out) { *out = bump(); }

// Without `out` it launches nothing, and so needs no GPU.
int run(int* out) {
  if (out) branch_kernel<<<1, 1>>>(out);
  return 21;
}

}  // namespace BRANCH
