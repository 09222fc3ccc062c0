// The activation that kernels fuse with other work.
#pragma once

namespace flashinfer {

// x / (1 + exp(-x)). For every fp16 and bf16 value, these are the bits of PyTorch's float32 kernel.
// The operator `/` would give them too, but it branches, so a thread could not overlap its calls.
__device__ __forceinline__ float silu(float x) {
  // A quarter of each side keeps the reciprocal from becoming subnormal.
  const float numerator = 0.25f * x, denominator = fmaf(expf(-x), 0.25f, 0.25f);
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(denominator));
  const float estimate = numerator * reciprocal;
  const float excess = fmaf(estimate, denominator, -numerator);
  return isnan(excess) ? estimate : fmaf(-excess, reciprocal, estimate);  // NaN if one is infinite.
}

}  // namespace flashinfer
