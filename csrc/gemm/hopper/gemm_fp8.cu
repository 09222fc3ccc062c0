// The formats that Hopper's tensor cores take as they are.
#include "csrc/gemm/hopper/fp8_multiplier.cuh"
#include "csrc/gemm/hopper/gemm.cuh"

namespace flashinfer::gemm::hopper {
namespace {

template <int kTokens>
using PerTensor = Fp8Multiplier<Format::kFp8, kTokens>;

template <int kTokens>
using Groupwise = Fp8Multiplier<Format::kFp8Groupwise, kTokens>;

}  // namespace

cudaError_t launch_fp8(const Params& params, const LaunchContext& context) {
  return params.problem.format == Format::kFp8
             ? launch_gemm<Format::kFp8, PerTensor>(params, context)
             : launch_gemm<Format::kFp8Groupwise, Groupwise>(params, context);
}

}  // namespace flashinfer::gemm::hopper
