#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// y = factor * x
cudaError_t launch_scale(const float* x, float factor, float* y, int64_t n, cudaStream_t stream);
