// The formats that Hopper's tensor cores take as they are.
#include "csrc/gemm/hopper/gemm.cuh"

namespace flashinfer::gemm::hopper {

template cudaError_t launch_gemm<Format::kFp8>(const Params&, const LaunchContext&);
template cudaError_t launch_gemm<Format::kFp8Groupwise>(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
