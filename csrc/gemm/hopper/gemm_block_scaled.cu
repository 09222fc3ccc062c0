// The block-scaled formats, which Hopper's tensor cores do not take as they are.
#include <type_traits>

#include "csrc/gemm/hopper/fp8_multipliers.cuh"
#include "csrc/gemm/hopper/gemm.cuh"
#include "csrc/gemm/hopper/widening_multiplier.cuh"

namespace flashinfer::gemm::hopper {
namespace {

template <int kTokens>
using Packed = WideningMultiplier<PackedWeights<kTokens>, kTokens>;

template <Format kFormat, class Element>
struct BlockScaled {
  template <int kTokens>
  using For = std::conditional_t<
      multiplies_fp8(kFormat, kTokens), Mxfp8Multiplier,
      WideningMultiplier<BlockScaledWeights<kFormat, Element, kTokens>, kTokens>>;
};

}  // namespace

cudaError_t launch_block_scaled(const Params& params, const LaunchContext& context) {
  switch (params.problem.format) {
    case Format::kMxfp8:
      return launch_gemm<BlockScaled<Format::kMxfp8, Mxfp8>::For>(params, context);
    case Format::kNvfp4:
      return launch_gemm<BlockScaled<Format::kNvfp4, Nvfp4>::For>(params, context);
    case Format::kMxfp4:
      return launch_gemm<BlockScaled<Format::kMxfp4, Mxfp4>::For>(params, context);
    default:
      return launch_gemm<Packed>(params, context);
  }
}

}  // namespace flashinfer::gemm::hopper
