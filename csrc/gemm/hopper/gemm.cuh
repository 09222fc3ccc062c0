// The Hopper GEMM, for every format. One warpgroup keeps a ring of stages filled, and two multiply
// them. Weights take wgmma's fixed side and tokens its variable one, so the same kernel serves one
// token and thousands.
//
// The format is a multiplier, built from (problem, seat, first weight of the first tile), with
//   specialise(loop), which calls loop(tag) with whatever must not be decided inside the loop;
//   accumulate(tag, stage, step, sums, release), which releases this stage or, if kLags, the one
//     before, as soon as it has no more use for it.
#pragma once

#include <type_traits>

#include "csrc/common/launch.cuh"
#include "csrc/gemm/hopper/epilogue.cuh"
#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/hopper/producers.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

constexpr int kThreads = 32 * (kConsumerWarps + 1 + kHelperWarps);

// A slice's inbox follows the barriers of the stages.
__device__ __forceinline__ Barrier inbox(const Params& params, uint32_t shared, int slice) {
  return {shared + params.barriers_offset + 8 * (2 * kMaxStages + slice)};
}

template <class Multiplier>
__device__ __forceinline__ void consume(const Params& params, const Share& share, Ring ring,
                                        uint32_t shared, int warp) {
  constexpr int kTokens = Multiplier::kTokens;
  const Plan& plan = params.plan;
  const int turns = is_narrow(kTokens) ? plan.turns : 1;
  const Seat seat(warp, turns);

  const uint32_t buffer = shared + plan.stages * params.stage_bytes;
  TileIndex first = share.origin(params, share.first_tile);
  Multiplier multiplier(params.problem, seat, first.n);
  ring.advance(seat.turn);
  pdl_wait();
  const SharedAlpha alpha(params.problem);

  for (uint32_t tile = share.first_tile;;) {
    float sums[kTokens / 2] = {};
    pin(sums);
    Barrier previous{0};
    multiplier.specialise([&](auto tag) {
#pragma unroll 1
      for (int step = share.first_step + seat.turn; step < share.end_step; step += turns) {
        ring.wait_until_full();
        multiplier.accumulate(
            tag, ring.stage(), step, sums,
            Release{Multiplier::kLags ? previous : ring.empty(), plan.pair, share.rank});
        previous = ring.empty();
        ring.advance(turns);
      }
    });
    if constexpr (Multiplier::kLags) {
      wgmma_wait<0>();
      Release{previous, plan.pair, share.rank}.stage();
    }
    pin(sums);

    if (turns * plan.split > 1 &&
        !gather<kTokens>(plan, share, seat, sums, buffer, inbox(params, shared, seat.slice))) {
      return;
    }
    store<kTokens, transposes(Multiplier::kFormat, kTokens)>(
        params, first, seat, alpha.times(Multiplier::kGain), sums, buffer);
    tile += plan.clusters;
    if (is_narrow(kTokens) || tile >= params.order.count()) break;
    first = share.origin(params, tile);
  }
  if (plan.tma_store) wait_for_tma_stores();
}

template <class Multiplier>
__global__ void __launch_bounds__(kThreads, is_narrow(Multiplier::kTokens) ? 2 : 1)
    hopper_gemm(const __grid_constant__ Params params) {
  constexpr Format kFormat = Multiplier::kFormat;
  constexpr int kTokens = Multiplier::kTokens;
  constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  constexpr int kHelpsPerStage =
      widens_in_block(kFormat, kTokens) ? kStage.slabs : scale_warps(kStage);

  extern __shared__ __align__(1024) uint8_t shared_memory[];
  const uint32_t shared = __cvta_generic_to_shared(shared_memory);
  const Plan& plan = params.plan;
  const Ring ring(shared, params);
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

  if (elect_one()) {
    if (warp < kConsumerWarps) {
      inbox(params, shared, warp).init(1 + 32 * (plan.turns - 1));
#pragma unroll 1
      for (int stage = warp; stage < plan.stages; stage += kConsumerWarps) {
        Ring mine = ring;
        mine.advance(stage);
        mine.full().init(1 + 32 * kHelpsPerStage);
        mine.empty().init(plan.weights() / 16 * (plan.pair + (kStage.floats > 0 ? 32 : 0)));
      }
      publish_barriers();
    } else if (warp == kConsumerWarps) {
      prefetch_descriptor(params.weights);
      if (kStage.atoms > 0) prefetch_descriptor(params.weight_scales);
    }
  }
  const Share share(params, kStage.k);
  __syncthreads();
  if (plan.pair * plan.split > 1) sync_cluster();

  if (warp >= kConsumerWarps) {
    give_up_registers<is_narrow(kTokens) ? 48 : 56>();
    const int helper = warp - kConsumerWarps - 1;
    if (helper < 0) {
      if (elect_one()) produce<kFormat, kTokens>(params, share, ring);
    } else if constexpr (widens_in_block(kFormat, kTokens)) {
      produce_tokens<kFormat, typename Multiplier::Element>(params, share, ring, helper);
    } else if constexpr (kStage.floats > 0) {
      using Scales =
          std::conditional_t<kFormat == Format::kMxfp8, Mxfp8TokenScales, GroupwiseScales<kTokens>>;
      if (helper < kHelpsPerStage) {
        produce_scales(params, share, ring, Scales(params.problem, helper), kStage.floats_offset);
      }
    }
  } else {
    claim_registers<is_narrow(kTokens) ? 96 : 224>();
    consume<Multiplier>(params, share, ring, shared, warp);
  }
}

// Launches MultiplierFor<tokens> for the plan's tile.
template <template <int> class MultiplierFor, int kTile = 0>
cudaError_t launch_gemm(const Params& params, const LaunchContext& context) {
  if constexpr (kTile == kTileCount) {
    return cudaErrorInvalidValue;
  } else {
    using Multiplier = MultiplierFor<kTileTokens[kTile]>;
    const Plan& plan = params.plan;
    if (plan.tokens != Multiplier::kTokens) {
      return launch_gemm<MultiplierFor, kTile + 1>(params, context);
    }
    const int cluster = plan.pair * plan.split;
    const size_t shared_bytes = params.barriers_offset + kBarrierBytes;
    return launch<hopper_gemm<Multiplier>>(
        {dim3(plan.clusters * cluster), dim3(kThreads), shared_bytes, context.stream, context.pdl,
         dim3(cluster)},
        params);
  }
}

}  // namespace flashinfer::gemm::hopper
