#include "tests/cuda_rules/linking/branches.h"

// Writes 1 and 2 to device memory.
extern "C" int probe(int* out) { return left::run(out) + right::run(out ? out + 1 : out); }
