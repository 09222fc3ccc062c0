// Scales the accumulators and rounds them to a type that is chosen at run time.
#pragma once

#include <cuda_fp16.h>

#include "csrc/gemm/problem.h"
#include "cutlass/epilogue/collective/collective_builder.hpp"

namespace flashinfer::gemm::blackwell {

struct OutputArguments {
  bool fp16 = false;
};

// CUTLASS always stores bf16, which halves the number of kernels. For fp16 it is handed the float
// whose upper half is the fp16 result: rounding that to bf16 keeps the bits.
template <typename Fragment>
struct ScaleForOutput {
  using Arguments = OutputArguments;

  CUTLASS_DEVICE Fragment operator()(const Fragment& alpha, const Fragment& sums,
                                     const Arguments& arguments) const {
    Fragment result;
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < Fragment::kElements; ++i) {
      const float value = alpha[i] * sums[i];
      const uint32_t half = __half_as_ushort(__float2half_rn(value));
      result[i] = arguments.fp16 ? __uint_as_float(half << 16) : value;
    }
    return result;
  }
};

using Stored = cutlass::bfloat16_t;

namespace fusion = cutlass::epilogue::fusion;
using Fusion = fusion::Sm90EVT<
    fusion::Sm90Compute<ScaleForOutput, Stored, float, cutlass::FloatRoundStyle::round_to_nearest>,
    fusion::Sm90ScalarBroadcast<float, cute::Stride<cute::_0, cute::_0, cute::_0>, 3>,
    fusion::Sm90AccFetch>;

// The broadcast multiplies its three scalars, and takes the constant where a pointer is null.
inline Fusion::Arguments fusion_arguments(const Problem& p) {
  return {{{1.0f, 1.0f, p.epilogue.factor},
           {p.epilogue.tensor_scales[0], p.epilogue.tensor_scales[1], nullptr}},
          {},
          {p.epilogue.out_type == OutputType::kFp16}};
}

}  // namespace flashinfer::gemm::blackwell
