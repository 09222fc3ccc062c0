#pragma once

#include <cuda_runtime.h>

// Computes 1 + 4 + ... + n * n on the GPU, for n from 1 to 1024.
extern "C" cudaError_t sum_of_squares(int n, int* sum);
