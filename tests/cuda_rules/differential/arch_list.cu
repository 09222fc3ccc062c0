// Reads the list of architectures in three ways, of which only one leaves its numbers in the text.

#define FOURTH(a, b, c, d, ...) d
#define COUNT(...) FOURTH(__VA_ARGS__, 3, 2, 1, 0)

#if (__CUDA_ARCH_LIST__) >= 1000
constexpr int kHasBlackwell = 1;
#else
constexpr int kHasBlackwell = 0;
#endif

extern "C" const int host_sees[] = {kHasBlackwell, COUNT(__CUDA_ARCH_LIST__), __CUDA_ARCH_LIST__};

__global__ void count_images(int* out) { *out = COUNT(__CUDA_ARCH_LIST__) + 16 * kHasBlackwell; }
