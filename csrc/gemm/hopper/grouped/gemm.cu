// The grouped GEMM on Hopper, for every format. Groups differ in their rows, and only the GPU knows
// how, so a block chooses a width for each tile that it comes to.

#include "csrc/common/launch.cuh"
#include "csrc/gemm/hopper/grouped/epilogue.cuh"
#include "csrc/gemm/hopper/grouped/loader.cuh"
#include "csrc/gemm/hopper/widen_tokens.cuh"

namespace flashinfer::gemm::hopper::grouped {

// Calls `function` with the least width from kWidth up that holds `rows`.
template <Format kFormat, Block kBlock, int kWidth = 8, class Function>
__device__ __forceinline__ void with_width(int rows, Function function) {
  if constexpr (is_width(kFormat, kBlock, kWidth)) {
    if (kWidth == widest(kFormat, kBlock) || rows <= kWidth)
      return function(std::integral_constant<int, kWidth>());
  }
  if constexpr (kWidth < widest(kFormat, kBlock))
    with_width<kFormat, kBlock, kWidth + 8>(rows, function);
}

template <Format kFormat, Block kBlock>
__device__ __forceinline__ void consume(const Params& params, uint32_t shared, int warp) {
  Multiplier<kFormat, kBlock> multiplier(params, shared, warp);
  Ring orders = order_ring<kBlock>(params, shared), parcels = parcel_ring(params, shared);
  for (;; orders.advance()) {
    orders.wait_until_full();
    const Order<kBlock>& order = shared_at<Order<kBlock>>(orders.stage());
    // The shuffle tells the compiler that a warp takes one branch, as wgmma needs.
    const int rows = __shfl_sync(~0u, order.tile.rows, 0);
    if (rows <= 0) return;
    // The width of 8 is multiplied by other instructions, whose bits may differ.
    const int least = params.problem.batch_invariant ? max(rows, 16) : rows;
    with_width<kFormat, kBlock>(least, [&](auto width) {
      constexpr int kWidth = width.value;
      Sums<kWidth> sums;
      multiplier.template multiply<kWidth>(order.tile, sums);
      if constexpr (kWidth == 8) {
        if (params.plan.split > 1 && !add_up_parts(params, shared, warp, sums)) return;
      }
      Results<kWidth> results;
      scale_and_round<kFormat, kWidth>(params, order, warp, sums, results);
      if constexpr (kBlock == Block::kLarge) {
        send_parcels<kWidth>(parcels, rows, warp, results);
      } else {
        store_from_registers<kFormat, kWidth>(params, GroupTile(order.tile), warp, results);
      }
    });
    orders.empty().arrive();
  }
}

template <Format kFormat>
__device__ __forceinline__ void prefetch_descriptors(const Params& params) {
  prefetch_descriptor(params.weights);
  if (weights_of(kFormat).has_swizzled_scales() || weights_of(kFormat).packing == Packing::kTiles)
    prefetch_descriptor(params.weight_scales);
}

// Only the loaders wait for the previous kernel. The other warps wait for them.
template <Format kFormat>
__global__ void __launch_bounds__(threads_of(Block::kSmall), 4)
    hopper_grouped_small(const __grid_constant__ Params params) {
  constexpr Block kBlock = Block::kSmall;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t shared = start_of_shared();
  const auto sync_after_set_up = [&] {
    sync_threads(0, threads_of(kBlock));
    if (params.plan.split > 1) arrive_in_cluster();
  };
  if (warp == consumer_warps(kBlock)) {
    TilesInTurn tiles(params, shared);
    sync_after_set_up();
    load<kFormat, kBlock>(params, shared, 0, tiles);
    if (params.plan.split > 1) wait_for_cluster();
  } else {
    if (warp == 0) set_up_barriers<kFormat, kBlock>(params, shared);
    if (warp == 1 && elect_one()) prefetch_descriptors<kFormat>(params);
    sync_after_set_up();
    if (warp == 0 && params.plan.prefetch > 0 && elect_one())
      prefetch_guess<kFormat, kBlock>(params, shared);
    __syncwarp();
    if (params.plan.split > 1) wait_for_cluster();
    consume<kFormat, kBlock>(params, shared, warp);
  }
}

template <Format kFormat>
__global__ void __launch_bounds__(threads_of(Block::kLarge), 1)
    hopper_grouped_large(const __grid_constant__ Params params) {
  constexpr Block kBlock = Block::kLarge;
  constexpr int kConsumerRegisters = 224, kOtherRegisters = 3 * 168 - 2 * kConsumerRegisters;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), helper = warp - consumer_warps(kBlock);
  if (warp == 0) set_up_barriers<kFormat, kBlock>(params, start_of_shared());
  if (warp == 1 && elect_one()) prefetch_descriptors<kFormat>(params);
  __syncthreads();
  if (helper < 0) {
    claim_registers<kConsumerRegisters>();
    consume<kFormat, kBlock>(params, start_of_shared(), warp);
  } else {
    give_up_registers<kOtherRegisters>();
    const uint32_t shared = start_of_shared();
    if (helper < loader_warps(kBlock)) {
      TilesByTicket tiles(params, shared);
      load<kFormat, kBlock>(params, shared, helper, tiles);
    } else {
      store_parcels<kFormat>(params, shared, helper - loader_warps(kBlock));
    }
  }
}

template <Format kFormat>
cudaError_t Kernel::launch(const Params& params, const LaunchContext& context) {
  const Plan& plan = params.plan;
  if constexpr (tokens_of(kFormat).has_swizzled_scales()) {
    const LaunchContext widening = {context.stream, const_cast<uint8_t*>(params.tokens),
                                    context.pdl};
    FLASHINFER_TRY(launch_widen_tokens<TokenWidening<kFormat>>(params.problem, widening));
  }
  const LaunchConfig config{dim3(plan.clusters, plan.split),
                            dim3(threads_of(plan.block)),
                            size_t(params.shared.bytes),
                            context.stream,
                            context.pdl,
                            dim3(1, plan.split)};
  return plan.block == Block::kSmall
             ? flashinfer::flashinfer::launch<hopper_grouped_small<kFormat>>(config, params)
             : launch<hopper_grouped_large<kFormat>>(config, params);
}

}  // namespace flashinfer::gemm::hopper::grouped

FLASHINFER_COMPILE_SHARD(flashinfer::gemm::hopper::grouped::Kernel);
