// The kernels of some of the formats. This file is compiled once for each shard, side by side.
#include "csrc/gemm/hopper/gemm.cuh"

namespace flashinfer::gemm::hopper {

template <int kShard>
cudaError_t launch_in_shard(const Params& params, const LaunchContext& context) {
  static_assert(kShard < kShards, "BUILD.bazel and params.h must have the same number of shards");
  return with_format(params.problem.format, [&](auto known) {
    if constexpr (shard_of(known.value) == kShard) return launch_gemm<known.value>(params, context);
    return cudaErrorInvalidValue;
  });
}

template cudaError_t launch_in_shard<FLASHINFER_SHARD>(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
