// The formats with a power of two as the scale of 32 values.
#include "csrc/gemm/hopper/gemm.cuh"

namespace flashinfer::gemm::hopper {

template cudaError_t launch_gemm<Format::kMxfp8>(const Params&, const LaunchContext&);
template cudaError_t launch_gemm<Format::kMxfp4>(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
