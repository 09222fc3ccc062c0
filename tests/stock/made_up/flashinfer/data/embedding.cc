#include <export.h>

extern "C" const char __tvm_ffi__cubin_filler[], __tvm_ffi__cubin_filler_end[];

EXPORT const char* cubin(bool end) {
  return end ? __tvm_ffi__cubin_filler_end : __tvm_ffi__cubin_filler;
}
