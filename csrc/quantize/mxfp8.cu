// The MXFP8 quantizer.
#include "csrc/quantize/blockwise.cuh"

namespace flashinfer::quantize {

cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl) {
  if (problem.format != Format::kMxfp8) return cudaErrorInvalidValue;
  using Recipe = Mx<E4m3Elements>;
  return problem.input_type == InputType::kFloat16
             ? launch_blockwise<Recipe, __half>(problem, stream, pdl)
             : launch_blockwise<Recipe, __nv_bfloat16>(problem, stream, pdl);
}

}  // namespace flashinfer::quantize
