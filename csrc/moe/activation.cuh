// Joins the 16-bit results of the gate and up projections.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "csrc/moe/layer.h"

namespace flashinfer::moe {

template <bool kFp16>
__device__ __forceinline__ float2 unpack_pair(uint32_t pair) {
  if (kFp16) return __half22float2(reinterpret_cast<const __half2&>(pair));
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

template <bool kFp16>
__device__ __forceinline__ uint32_t round_pair(float low, float high) {
  const __half2 halves = __floats2half2_rn(low, high);
  const __nv_bfloat162 bfloats = __floats2bfloat162_rn(low, high);
  return kFp16 ? reinterpret_cast<const uint32_t&>(halves)
               : reinterpret_cast<const uint32_t&>(bfloats);
}

// The approximate instructions err by a thousandth of the result's last place. NaN goes through.
__device__ __forceinline__ float activate(const Activation& form, float gate, float up) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(gate) : "f"(form.limit));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(up) : "f"(form.limit));
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(up) : "f"(-form.limit));
  float power, sigmoid;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(gate * (form.alpha * -1.442695041f)));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(1.0f + power));
  return gate * sigmoid * (up + form.up_offset);
}

template <bool kFp16>
__device__ __forceinline__ uint32_t activate(const Activation& form, uint32_t gates, uint32_t ups) {
  const float2 gate = unpack_pair<kFp16>(gates), up = unpack_pair<kFp16>(ups);
  return round_pair<kFp16>(activate(form, gate.x, up.x), activate(form, gate.y, up.y));
}

template <bool kFp16>
__device__ __forceinline__ uint4 activate(const Activation& form, uint4 gates, uint4 ups) {
  return {activate<kFp16>(form, gates.x, ups.x), activate<kFp16>(form, gates.y, ups.y),
          activate<kFp16>(form, gates.z, ups.z), activate<kFp16>(form, gates.w, ups.w)};
}

}  // namespace flashinfer::moe
