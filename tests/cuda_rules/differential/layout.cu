// What differs between x86_64 and aarch64 without any #ifdef, and one thing with.

#include <cstddef>
#include <mutex>

struct Guarded {
  std::mutex lock;
  int value;
};

#ifdef __aarch64__
constexpr int kCacheLine = 128;
#else
constexpr int kCacheLine = 64;
#endif

#define FACTS offsetof(Guarded, value), kCacheLine, static_cast<char>(200), wchar_t(-1) < 0

extern "C" const int host_sees[] = {FACTS};
__constant__ int device_sees[] = {FACTS};

__global__ void widen(Guarded* guarded, char letter, wchar_t wide) {
  guarded->value = letter + (wide >> 4) + device_sees[threadIdx.x];
}
