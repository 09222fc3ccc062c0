#include "csrc/gemm/pipelined/gemm.cuh"

namespace flashinfer::gemm::pipelined {

template cudaError_t multiply<Cores::k16Bit, Size::kNarrow>(const Problem&, const Operand&,
                                                            const Plan&, const LaunchContext&);

}  // namespace flashinfer::gemm::pipelined
