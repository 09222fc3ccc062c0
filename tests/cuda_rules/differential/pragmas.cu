// Pragmas, asserts and macros from system headers, all of which break preprocessed lines.

#include <cuda_fp16.h>

#include <cassert>
#include <climits>
#include <stdexcept>

#pragma pack(push, 1)
struct Packed {
  char tag;
  double value;
};
#pragma pack(pop)

#define UNROLLED _Pragma("unroll 2")

extern "C" const int host_sees[] = {sizeof(Packed), CHAR_BIT};

__global__ void sum(const Packed* in, half* out, int count) {
  assert(count < INT_MAX /* A comment that spans
                            two lines. */
         && count > 0);

  UNROLLED for (int i = 0; i < count; ++i) { *out += half(in[i].value); }
}

void checked_sum(const Packed* in, half* out, int count) {
  if (count < 0) throw std::invalid_argument(__FILE__);
  sum<<<1, 1>>>(in, out, count);
}
