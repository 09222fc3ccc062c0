// The NVFP4 and MXFP4 quantizers.
#include "csrc/quantize/batches.cuh"
#include "csrc/quantize/blockwise.cuh"
#include "csrc/quantize/per_token.cuh"

namespace flashinfer::quantize {
namespace {

template <typename Recipe>
cudaError_t launch_fp4(const Problem& problem, cudaStream_t stream, bool pdl) {
  const auto launch = [&](auto input) {
    return launch_blockwise<Recipe, decltype(input)>(problem, stream, pdl);
  };
  if constexpr (std::is_same_v<Recipe, Nvfp4>) {
    if (problem.batch.size) return launch_batches<Recipe>(problem, stream, pdl);
    if (problem.gated) return for_gated_input<Rounding::kOnce>(problem, launch);
  }
  return problem.input_type == InputType::kE4m3 ? launch(__nv_fp8_e4m3{})
                                                : for_wide_input(problem, launch);
}

}  // namespace

cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl) {
  switch (problem.format) {
    case Format::kNvfp4:
      return launch_fp4<Nvfp4>(problem, stream, pdl);
    case Format::kMxfp4:
      return launch_fp4<Mx<E2m1Elements>>(problem, stream, pdl);
    case Format::kNvfp4PerToken:
      return for_wide_input(problem, [&](auto input) {
        return launch_per_token<decltype(input)>(problem, stream, pdl);
      });
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace flashinfer::quantize
