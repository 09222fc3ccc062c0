// A warp's own tensor-core instruction, on 16 weights, 8 tokens and 16 of K. Lane 4g + t has the
// sums of weight g with tokens 2t and 2t + 1, then those of weight g + 8.
#pragma once

#include <cstdint>

namespace flashinfer::gemm {

template <bool kFp16>
__device__ __forceinline__ void mma(float* sums, const uint32_t (&weights)[4],
                                    const uint32_t* tokens) {
#define FLASHINFER_MMA(type)                                                                \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                          \
      : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "r"(tokens[0]), \
        "r"(tokens[1]))
  if constexpr (kFp16) {
    FLASHINFER_MMA("f16");
  } else {
    FLASHINFER_MMA("bf16");
  }
#undef FLASHINFER_MMA
}

}  // namespace flashinfer::gemm
