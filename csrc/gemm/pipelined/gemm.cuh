// The pipelined GEMM for every GPU from 8.0 up. Operands go round a ring of stages in shared
// memory, which cp.async fills several steps ahead of the mma.sync that read them.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/gemm/pipelined/store.cuh"
#include "csrc/gemm/pipelined/warp.cuh"
#include "csrc/gemm/tile_grid.h"

namespace flashinfer::gemm::pipelined {

// Waits for the other warps of the team. If a block has several teams, its two halves do not wait
// for each other. They drift apart, so that one multiplies while the other widens. A barrier for
// each team would cost resident blocks, since an SM may have only 16.
class TeamBarrier {
 public:
  __device__ TeamBarrier()
      : threads_(32 * team_warps() * ceil_div(teams(), 2)),
        number_(pinned(team_warps() == 1      ? 0
                       : 2 * team() < teams() ? 1
                                              : 2)) {}

  __device__ void wait() const {
    asm volatile(
        "{\n.reg .pred p;\nsetp.eq.u32 p, %0, 1;\n@p bar.sync 1, %1;\n"
        "setp.eq.u32 p, %0, 2;\n@p bar.sync 2, %1;\n}" ::"r"(number_),
        "r"(threads_)
        : "memory");
  }

 private:
  uint32_t threads_, number_;
};

template <Format kFormat, Cores kCores, Size kSize, int kWarps = most_warps(kFormat, kSize)>
__global__ void __launch_bounds__(32 * kWarps, 1)
    pipelined_gemm(const __grid_constant__ Problem p, const __grid_constant__ Operand tokens,
                   const __grid_constant__ TileGrid grid, int width, uint32_t part_bytes) {
  extern __shared__ __align__(128) float shared[];
  constexpr int kStages = limits_of(kSize).stages;
  using Work = Warp<kFormat, kCores, kSize>;

  if (p.is_grouped()) pdl_wait();
  const BlockTile tile = grid.tile(p, blockIdx.x);
  const int rows = uniform(min(width, tile.end_m - tile.first.m));
  if (rows <= 0) return;
  const TileIndex first{uniform(tile.first.batch), uniform(tile.first.m),
                        uniform(tile.first.n + warp() * kWarpWeights)};
  Work work(p, tokens, first, rows, width, __cvta_generic_to_shared(shared) + team() * part_bytes);

  const int steps = ceil_div(p.k, kStep), ahead = (kStages - 1) * teams();
#if __CUDA_ARCH__ >= 900
  work.weights.prefetch();
#endif
  pdl_wait();
  pdl_trigger();

#pragma unroll 1
  for (int round = 0; round < ahead; round += teams()) work.copy(round, round * part_bytes);
  const Columns<kFormat, kSize> columns(
      p, first, kCores == Cores::kFp8 ? WeightWidening<kFormat>::kGain : kGainOfSums<kFormat>);

  typename Work::Sums sums = {};
  const uint32_t last = ahead * part_bytes;
  const TeamBarrier barrier;
  uint32_t free = last;
#pragma unroll 1
  for (int round = 0; round < steps; round += teams()) {
    const uint32_t full = free == last ? 0 : free + teams() * part_bytes;
    // The weights are the warp's own, so it need not wait for its team to read them.
    wait_for_copies<kStages - 2>();
    __syncwarp();
    const auto weights = work.weights.load(round, full);
    work.finish(sums);
    barrier.wait();
    work.multiply(weights, full, sums, [&] { work.copy(round + ahead, free); });
    free = full;
  }
  work.finish(sums);
  wait_for_copies<0>();
  columns.store(sums, rows, shared);
}

template <Format kFormat, Cores kCores, Size kSize>
cudaError_t launch_format(const Problem& p, const Operand& tokens, const Plan& plan,
                          const LaunchContext& context) {
  const TileGrid grid(p, p.n, plan.width, plan.tile_weights());
  const LaunchConfig config{dim3(grid.blocks()), dim3(32, plan.warps, plan.teams),
                            size_t(shared_bytes(kFormat, kCores, plan)), context.stream,
                            context.pdl};
  return launch<pipelined_gemm<kFormat, kCores, kSize>>(
      config, p, tokens, grid, plan.width,
      StageLayout(kFormat, kCores, plan.width).bytes(plan.warps));
}

template <Cores kCores, Size kSize>
cudaError_t multiply(const Problem& p, const Operand& tokens, const Plan& plan,
                     const LaunchContext& context) {
  return with_format(p.format, [&](auto format) {
    constexpr Format kFormat = decltype(format)::value;
    if constexpr (has_kernel(kFormat, kCores)) {
      return launch_format<kFormat, kCores, kSize>(p, tokens, plan, context);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace flashinfer::gemm::pipelined
