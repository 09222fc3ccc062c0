// Defines nothing external, so nvcc would name its kernel after the compiler's process id.

extern void (*probe_hook)(int*);

namespace {

__global__ void internal_kernel(int* out) { out[4] = 17; }

void launch(int* out) { internal_kernel<<<1, 1>>>(out); }

const bool kRegistered = (probe_hook = launch);

}  // namespace
