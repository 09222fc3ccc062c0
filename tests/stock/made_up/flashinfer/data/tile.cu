#include <export.h>

#include "size.inc"

__global__ void fill(int* out) { *out = kSize; }

EXPORT int tile_size() { return kSize; }
