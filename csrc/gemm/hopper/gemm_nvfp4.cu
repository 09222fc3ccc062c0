// The formats with NVFP4 weights.
#include "csrc/gemm/hopper/gemm.cuh"
#include "csrc/gemm/hopper/widening_multiplier.cuh"

namespace flashinfer::gemm::hopper {
namespace {

template <int kTokens>
using BothNvfp4 = BlockScaledMultiplier<Format::kNvfp4, Nvfp4, kTokens>;

template <int kTokens>
using Packed = WideningMultiplier<PackedWeights<kTokens>, kTokens>;

}  // namespace

cudaError_t launch_nvfp4(const Params& params, const LaunchContext& context) {
  return params.problem.format == Format::kNvfp4
             ? launch_gemm<Format::kNvfp4, BothNvfp4>(params, context)
             : launch_gemm<Format::kBf16Nvfp4, Packed>(params, context);
}

}  // namespace flashinfer::gemm::hopper
