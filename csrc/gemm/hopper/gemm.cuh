// The Hopper GEMM, for every format. One warpgroup keeps a ring of stages filled, and two multiply
// them. Weights take wgmma's fixed side and tokens its variable one, so the same kernel serves one
// token and thousands. The format is a multiplier (multiplier.cuh).
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/gemm/hopper/epilogue.cuh"
#include "csrc/gemm/hopper/exchange.cuh"
#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/hopper/producers.cuh"
#include "csrc/gemm/hopper/wgmma.cuh"

namespace flashinfer::gemm::hopper {

constexpr int kThreads = 32 * (kConsumerWarps + 1 + kHelperWarps);

template <class Multiplier>
__device__ __forceinline__ void consume(const Params& params, const Share& share, Ring ring,
                                        uint32_t shared, int warp) {
  constexpr int kTokens = Multiplier::kTokens;
  constexpr bool kTransposed = transposes(Multiplier::kFormat, kTokens);
  // Two sets of fragments alternate only if the loop's body has an even number of slabs.
  constexpr int kUnroll =
      Multiplier::kLags && stage_layout(Multiplier::kFormat, kTokens).slabs == 1 ? 2 : 1;
  const Plan& plan = params.plan;
  const Seat seat(warp, plan.turns);
  const int first_step = share.first_step + seat.turn;

  TileIndex first = share.first;
  Multiplier multiplier(params, seat, first.n);
  multiplier.move_to(first);
  Reader reader(ring, plan, share, seat);
  if (plan.cluster_size() > 1) wait_for_cluster();
  pdl_wait();
  multiplier.start_loads(first_step);
  const SharedAlpha alpha(params.problem);
  Exchange<kTokens, kTransposed> exchange(params, share, seat, shared);

  for (uint32_t tile = share.first_tile;;) {
    float sums[kTokens / 2] = {};
    pin(sums);
    multiplier.run(first_step, [&](auto tag) {
#pragma unroll 1
      for (int step = first_step; step < share.end_step;) {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i, step += plan.turns) {
          if (i > 0 && step >= share.end_step) return;
          multiplier.accumulate(tag, reader, step, sums);
        }
      }
    });
    if constexpr (Multiplier::kLags) {
      wgmma_wait<0>();
      reader.catch_up();
    }
    pin(sums);

    apply_alpha_and_bias<kTokens, kTransposed>(params.problem, first, seat, first_step == 0,
                                               alpha.times(Multiplier::kGain), sums);
    if (kTokens < kMinTmaStoreTokens || !plan.stores_by_tma()) {
      exchange.send(sums);
      exchange.store();
      return;
    }
    if constexpr (kTokens >= kMinTmaStoreTokens) {
      const TileIndex done = first;
      tile += plan.clusters;
      const bool last = is_narrow(kTokens) || tile >= params.order.count();
      if (!last) {
        first = share.origin(params, tile);
        multiplier.move_to(first);
        multiplier.start_loads(first_step);
      }
      store_by_tma<Multiplier::kFormat, kTokens>(params, done, seat, sums,
                                                 shared + plan.stages * params.stage_bytes);
      if (last) break;
    }
  }
  wait_for_tma_stores();
}

template <class Multiplier>
__global__ void __launch_bounds__(kThreads, is_narrow(Multiplier::kTokens) ? 2 : 1)
    hopper_gemm(const __grid_constant__ Params params) {
  constexpr Format kFormat = Multiplier::kFormat;
  constexpr int kTokens = Multiplier::kTokens;
  constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  constexpr int kHelpsPerStage = widens_in_block(kFormat, kTokens) ? kStage.slabs
                                 : kStage.floats > 0               ? kScaleWarps
                                                                   : 0;
  // The three warpgroups start with equal shares of the registers.
  constexpr int kConsumerRegisters = !is_narrow(kTokens) ? 232 : kHelpsPerStage > 0 ? 96 : 104;
  constexpr int kProducerRegisters = 3 * (is_narrow(kTokens) ? 80 : 168) - 2 * kConsumerRegisters;

  // The shuffles tell the compiler that these are uniform, and keep it from working out the first
  // again in every step.
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  const uint32_t shared = __shfl_sync(~0u, uint32_t(__cvta_generic_to_shared(shared_memory)), 0);
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const Plan& plan = params.plan;
  const Ring ring(shared, params);
  const Barrier loads_begun = named_barrier(params, shared, kLoadsBegun);
  const Barrier sums_arrived = named_barrier(params, shared, kSumsArrived);

  if (warp == kConsumerWarps && elect_one()) {
    prefetch_descriptor(params.weights);
    if (is_fp4(kFormat) || kStage.atoms > 0) prefetch_descriptor(params.weight_scales);
    if (!widens_in_block(kFormat, kTokens)) prefetch_descriptor(params.tokens);
    if (plan.stores_by_tma()) prefetch_descriptor(params.out);
  }
  const Share share(params);
  if (elect_one()) {
    if (warp < kConsumerWarps) {
#pragma unroll 1
      for (int stage = warp; stage < plan.stages; stage += kConsumerWarps) {
        Ring mine = ring;
        mine.advance(stage);
        mine.full().init(1 + 32 * kHelpsPerStage);
        mine.empty().init(plan.weights() / 16 * (plan.pair + (kStage.floats > 0 ? 32 : 0)));
      }
    } else if (warp == kConsumerWarps + 1) {
      loads_begun.init(1);
      sums_arrived.init(1);
      sums_arrived.arrive_and_expect(share.squares(params) * (plan.parts() - plan.turns) *
                                     kSquareBytes);
    }
    publish_barriers();
  }
  __syncthreads();
  // Nothing may go to another block before that block has set up its barriers. Even warps that send
  // nothing wait for that before their work, or the kernel would hang under racecheck.
  const bool in_cluster = plan.cluster_size() > 1;
  if (in_cluster) arrive_in_cluster();

  if (warp >= kConsumerWarps) {
    give_up_registers<kProducerRegisters>();
    if (in_cluster) wait_for_cluster();
    const int helper = warp - kConsumerWarps - 1;
    if (helper < 0) {
      if (elect_one()) produce<kFormat, kTokens>(params, share, ring, loads_begun);
    } else {
      if (helper == kHelperWarps - 1) prefetch_b<kFormat, kTokens>(params, share, loads_begun);
      __syncwarp();
      if constexpr (widens_in_block(kFormat, kTokens)) {
        produce_tokens<kFormat, typename Multiplier::Element>(params, share, ring, helper);
      } else if constexpr (kStage.floats > 0) {
        if (helper < kScaleWarps) produce_token_scales(params, share, ring, helper);
      }
    }
    if (plan.syncs_cluster_to_exchange()) {
      __syncwarp();
      arrive_in_cluster();
      wait_for_cluster();
    }
  } else {
    claim_registers<kConsumerRegisters>();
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
    const int cluster = plan.cluster_size();
    const size_t shared_bytes = params.barriers_offset + kBarrierBytes;
    return launch<hopper_gemm<Multiplier>>(
        {dim3(plan.clusters * cluster), dim3(kThreads), shared_bytes, context.stream, context.pdl,
         dim3(cluster)},
        params);
  }
}

}  // namespace flashinfer::gemm::hopper
