// Deals a kernel's formats out among shards: compilations of one source, which run side by side.
// shards.bzl declares them, and gives each its FLASHINFER_SHARD.
//
// A `Kernel` has a type `Params`, the number `kShards`, and a function `launch<Format>` that only
// that source defines. The source ends with FLASHINFER_COMPILE_SHARD(Kernel).
#pragma once

#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

template <class Kernel>
constexpr int shard_of(Format format) {
  return static_cast<int>(format) % Kernel::kShards;
}

template <class Kernel, int kShard>
cudaError_t launch_in_shard(Format, const typename Kernel::Params&, const LaunchContext&);

#ifndef FLASHINFER_SHARD

template <class Kernel>
cudaError_t launch_format(Format format, const typename Kernel::Params& params,
                          const LaunchContext& context) {
  return with_format(format, [&](auto known) {
    return launch_in_shard<Kernel, shard_of<Kernel>(known.value)>(format, params, context);
  });
}

#else

template <class Kernel, int kShard>
cudaError_t launch_in_shard(Format format, const typename Kernel::Params& params,
                            const LaunchContext& context) {
  static_assert(kShard < Kernel::kShards, "BUILD.bazel must declare kShards shards");
  return with_format(format, [&](auto known) {
    if constexpr (shard_of<Kernel>(known.value) == kShard) {
      return Kernel::template launch<known.value>(params, context);
    }
    return cudaErrorInvalidValue;
  });
}

#define FLASHINFER_COMPILE_SHARD(Kernel)                                            \
  template cudaError_t flashinfer::gemm::launch_in_shard<Kernel, FLASHINFER_SHARD>( \
      Format, const Kernel::Params&, const LaunchContext&)

#endif

}  // namespace flashinfer::gemm
