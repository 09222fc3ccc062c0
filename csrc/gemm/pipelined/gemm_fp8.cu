#include "csrc/gemm/pipelined/gemm.cuh"

namespace flashinfer::gemm::pipelined {

template cudaError_t multiply<Cores::kFp8, Size::kNarrow>(const Problem&, const Operand&,
                                                          const Plan&, const LaunchContext&);
template cudaError_t multiply<Cores::kFp8, Size::kWide>(const Problem&, const Operand&, const Plan&,
                                                        const LaunchContext&);

}  // namespace flashinfer::gemm::pipelined
