// The formats with a power of two as the scale of 32 values.
#include <type_traits>

#include "csrc/gemm/hopper/gemm.cuh"
#include "csrc/gemm/hopper/mxfp8_multiplier.cuh"
#include "csrc/gemm/hopper/widening_multiplier.cuh"

namespace flashinfer::gemm::hopper {
namespace {

template <int kTokens>
using EightBits = std::conditional_t<multiplies_fp8(Format::kMxfp8, kTokens), Mxfp8Multiplier,
                                     BlockScaledMultiplier<Format::kMxfp8, Mxfp8, kTokens>>;

template <int kTokens>
using FourBits = BlockScaledMultiplier<Format::kMxfp4, Mxfp4, kTokens>;

}  // namespace

cudaError_t launch_mx(const Params& params, const LaunchContext& context) {
  return params.problem.format == Format::kMxfp8
             ? launch_gemm<Format::kMxfp8, EightBits>(params, context)
             : launch_gemm<Format::kMxfp4, FourBits>(params, context);
}

}  // namespace flashinfer::gemm::hopper
