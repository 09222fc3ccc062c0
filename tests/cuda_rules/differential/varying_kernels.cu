// One kernel exists only in the newer image.

template <int kGeneration>
__global__ void generation(int* out) {
  *out = kGeneration;
}

void launch(int* out, bool hopper) {
  generation<8><<<1, 1>>>(out);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  if (hopper) generation<9><<<1, 1>>>(out);
#endif
}
