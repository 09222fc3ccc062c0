// The MXFP8 quantizer.
#include "csrc/quantize/batches.cuh"
#include "csrc/quantize/blockwise.cuh"

namespace flashinfer::quantize {

cudaError_t launch_quantizer(const Problem& problem, cudaStream_t stream, bool pdl) {
  if (problem.format != Format::kMxfp8) return cudaErrorInvalidValue;
  if (problem.batch.size) return launch_batches<Mx<E4m3Elements>>(problem, stream, pdl);
  return for_wide_input(problem, [&](auto input) {
    return launch_blockwise<Mx<E4m3Elements>, decltype(input)>(problem, stream, pdl);
  });
}

}  // namespace flashinfer::quantize
