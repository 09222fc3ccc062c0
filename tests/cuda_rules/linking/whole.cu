__global__ void whole_kernel(int* out) { *out = 1; }

extern "C" int probe(int* out) {
  if (out) whole_kernel<<<1, 1>>>(out);
  return 42;
}
