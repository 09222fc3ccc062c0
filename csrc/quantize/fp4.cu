// The NVFP4 and MXFP4 quantizers.
#include "csrc/quantize/blockwise.cuh"
#include "csrc/quantize/per_token.cuh"

namespace flashinfer::quantize {
namespace {

template <typename Recipe>
cudaError_t launch_fp4(const Problem& problem, cudaStream_t stream, bool pdl) {
  switch (problem.input_type) {
    case InputType::kFloat16:
      return launch_blockwise<Recipe, __half>(problem, stream, pdl);
    case InputType::kBFloat16:
      return launch_blockwise<Recipe, __nv_bfloat16>(problem, stream, pdl);
    default:
      return launch_blockwise<Recipe, __nv_fp8_e4m3>(problem, stream, pdl);
  }
}

}  // namespace

cudaError_t nvfp4(const Problem& problem, cudaStream_t stream, bool pdl) {
  return launch_fp4<Nvfp4>(problem, stream, pdl);
}

cudaError_t mxfp4(const Problem& problem, cudaStream_t stream, bool pdl) {
  return launch_fp4<Mx<E2m1Elements>>(problem, stream, pdl);
}

cudaError_t nvfp4_per_token(const Problem& problem, cudaStream_t stream, bool pdl) {
  return problem.input_type == InputType::kFloat16
             ? launch_per_token<__half>(problem, stream, pdl)
             : launch_per_token<__nv_bfloat16>(problem, stream, pdl);
}

}  // namespace flashinfer::quantize
