// The Hopper GEMM, for every format. One warpgroup keeps a ring of stages filled, and two multiply
// them. Weights take wgmma's fixed side and tokens its variable one, so the same kernel serves one
// token and thousands. The format is a multiplier (multiplier.cuh).
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/gemm/hopper/consumer.cuh"
#include "csrc/gemm/hopper/helpers.cuh"
#include "csrc/gemm/hopper/loader.cuh"

namespace flashinfer::gemm::hopper {

// The third warpgroup: its first warp loads, and the others help.
template <class Multiplier>
__device__ __forceinline__ void produce(const Params& params, int warp) {
  constexpr Format kFormat = Multiplier::kFormat;
  constexpr int kTokens = Multiplier::kTokens;
  constexpr bool kManyJobs = takes_many_jobs(kFormat, kTokens);
  if (warp == 0 && elect_one()) prefetch_descriptors<kFormat, kTokens>(params);
  const Share share(params);
  const Job job = share.first_job<kManyJobs>(params);
  const uint32_t shared = start_of_shared();
  const Ring ring(shared, params);
  const Barrier loads_begun = named_barrier(params, shared, kLoadsBegun);
  meet_after_set_up(params.plan);
  give_up_registers<producer_registers(kFormat, kTokens)>();
  if (warp == kHelperWarps) prefetch_b<kFormat, kTokens>(params, share, job, loads_begun);
  __syncwarp();
  if (params.plan.cluster_size() > 1) wait_for_cluster();

  if (warp == 0) {
    if (elect_one()) load_stages<kFormat, kTokens>(params, share, job, ring, loads_begun);
  } else {
    const int helper = warp - 1;
    if constexpr (widens_in_block(kFormat, kTokens)) {
      bring_tokens<kTokens, typename Multiplier::Element>(params, job, ring, helper);
    } else if constexpr (stage_layout(kFormat, kTokens).floats > 0) {
      if (helper < kScaleWarps) bring_token_scales(params, job, ring, helper);
    }
  }
  if (kTokens <= kMaxExchangeTokens && params.plan.syncs_cluster_to_exchange() &&
      !(kManyJobs && job.is_tail(params))) {
    __syncwarp();
    arrive_in_cluster();
    wait_for_cluster();
  }
}

template <class Multiplier>
__global__ void __launch_bounds__(kThreads, is_narrow(Multiplier::kTokens) ? 2 : 1)
    hopper_gemm(const __grid_constant__ Params params) {
  // The shuffle tells the compiler that this is uniform.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  // The two sides have no code in common, or the assembler spills the values that both use.
  if (warp >= kConsumerWarps) {
    produce<Multiplier>(params, warp - kConsumerWarps);
  } else {
    consume<Multiplier>(params, warp);
  }
}

// Launches MultiplierFor<capacity> for the plan's tile.
template <Format kFormat, template <int> class MultiplierFor, int kTokens = 8>
cudaError_t launch_gemm(const Params& params, const LaunchContext& context) {
  const Plan& plan = params.plan;
  if constexpr (is_width(kFormat, kTokens) && capacity_for(kFormat, kTokens) == kTokens) {
    if (plan.tokens <= kTokens) {
      const int cluster = plan.cluster_size();
      const size_t shared_bytes = params.barriers_offset + kBarrierBytes;
      return launch<hopper_gemm<MultiplierFor<kTokens>>>(
          {dim3(plan.clusters, cluster), dim3(kThreads), shared_bytes, context.stream, context.pdl,
           dim3(1, cluster)},
          params);
    }
  }
  if constexpr (kTokens < kMaxTokens) {
    return launch_gemm<kFormat, MultiplierFor, kTokens + 8>(params, context);
  } else {
    return cudaErrorInvalidValue;
  }
}

}  // namespace flashinfer::gemm::hopper
