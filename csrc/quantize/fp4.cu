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

cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl) {
  switch (problem.format) {
    case Format::kNvfp4:
      return launch_fp4<Nvfp4>(problem, stream, pdl);
    case Format::kMxfp4:
      return launch_fp4<Mx<E2m1Elements>>(problem, stream, pdl);
    case Format::kNvfp4PerToken:
      return problem.input_type == InputType::kFloat16
                 ? launch_per_token<__half>(problem, stream, pdl)
                 : launch_per_token<__nv_bfloat16>(problem, stream, pdl);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace flashinfer::quantize
