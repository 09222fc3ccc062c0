// The formats with NVFP4 weights.
#include "csrc/gemm/hopper/gemm.cuh"

namespace flashinfer::gemm::hopper {

template cudaError_t launch_gemm<Format::kNvfp4>(const Params&, const LaunchContext&);
template cudaError_t launch_gemm<Format::kBf16Nvfp4>(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
