// Fills the stages. Weights come by TMA, and tokens by the loader warps' own copies, which can
// gather them from any rows.
#pragma once

#include <type_traits>

#include "csrc/common/pdl.cuh"
#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/grouped/dispatcher.cuh"
#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm::hopper::grouped {

// Calls `copy(offset in the stage, tensor map, box)` for a step's weights and their byte scales.
template <Format kFormat, Block kBlock, class Copy>
__device__ __forceinline__ void for_weight_boxes(const Params& params, const GroupTile& tile,
                                                 int step, Copy copy) {
  constexpr Stage kStage = stage_of(kFormat, kBlock);
  constexpr OperandTraits kWeights = weights_of(kFormat);
  const Operand& b = params.problem.b;
  const int batch = b.batch_stride ? tile.group : 0,
            scale_batch = b.scale_batch_stride ? tile.group : 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t row = first_weight(params, tile, half);
    const int values = half * kStage.half_value_bytes,
              scales = kStage.scales_offset + half * kStage.half_scale_bytes;
    if constexpr (kWeights.packing == Packing::kTiles) {
      const int across = step * (kStage.k / kPackedTileColumns), down = row / kPackedTileRows;
      copy(values, params.weights, Box<3>{{across * (kPackedTileValueBytes / 8), down, batch}});
      copy(scales, params.weight_scales,
           Box<3>{{across * (packed_tile_scale_bytes(kWeights) / 8), down, scale_batch}});
    } else {
      copy(values, params.weights, Box<3>{{step * int(kWeights.bytes(kStage.k)), int(row), batch}});
      if constexpr (kWeights.has_swizzled_scales()) {
        const int across = step * kStage.k / (4 * kWeights.block);
        copy(scales, params.weight_scales,
             Box<3>{{across * (kScaleTileBytes / 8), int(row / 128), scale_batch}});
      }
    }
  }
}

// For one thread, before the PDL wait. It asks no faster than memory serves, as the dense kernel
// does, and stops when the real loads begin.
template <Format kFormat, Block kBlock>
__device__ __forceinline__ void prefetch_guess(const Params& params, uint32_t shared) {
  const GroupTile guess = shared_at<GroupTile>(shared + params.shared.guess);
  if (!guess.exists()) return;
  const BlockSteps<kBlock> steps(params);
  const Barrier loads_begun = order_ring<kBlock>(params, shared).full();
  const int end = min(steps.first + params.plan.prefetch, steps.end);
  uint32_t due = clock();
#pragma unroll 1
  for (int step = steps.first; step < end && !loads_begun.has_completed(0);) {
    if (static_cast<int32_t>(static_cast<uint32_t>(clock()) - due) < 0) {
      __nanosleep(20);
      continue;
    }
    for_weight_boxes<kFormat, kBlock>(
        params, guess, step++,
        [](int, const CUtensorMap& map, auto box) { tma_prefetch(map, box); });
    due += params.plan.pace;
  }
}

// Eight threads copy a chunk of a token. Rows past the tile's keep what they held, which affects
// only sums that are not stored.
template <Format kFormat, Block kBlock>
__device__ __forceinline__ void copy_tokens(const Params& params, const Order<kBlock>& order,
                                            int rows, int step, uint32_t stage, int thread) {
  constexpr Stage kStage = stage_of(kFormat, kBlock);
  constexpr int kRowsAtOnce = 4 * loader_warps(kBlock), kPasses = 4;
  const int byte = step * kStage.chunks * 128 + thread % 8 * 16;
  const uint8_t* from = params.tokens + (byte < params.token_bytes ? byte : 0);
#pragma unroll 1
  for (int first = thread / 8; first < rows; first += kPasses * kRowsAtOnce) {
    uint32_t tokens[kPasses];
#pragma unroll
    for (int i = 0; i < kPasses; ++i) tokens[i] = order.tokens[first + i * kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const int row = first + i * kRowsAtOnce;
      const uint32_t to = stage + kStage.tokens_offset +
                          swizzled<128>(thread / 8 + i * kRowsAtOnce, thread % 8 * 16) +
                          (first - thread / 8) * 128;
#pragma unroll
      for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
        const bool exists = byte + 128 * chunk < params.token_bytes;
        if (row < rows)
          copy_16(to + chunk * params.shared.chunk_bytes,
                  from + uint64_t{tokens[i]} * params.token_stride + (exists ? 128 * chunk : 0),
                  exists);
      }
    }
  }
}

template <Format kFormat, Block kBlock>
__device__ __forceinline__ void copy_float_scales(const Params& params, const Order<kBlock>& order,
                                                  const GroupTile& tile, int step, uint32_t stage,
                                                  int thread) {
  constexpr Stage kStage = stage_of(kFormat, kBlock);
  constexpr int kWarps = consumer_warps(kBlock);
  const Problem& p = params.problem;
  if (thread < 2 * kWarps) {
    const int weight =
        min(first_weight(params, tile, thread / kWarps) + thread % kWarps * 16, p.n - 1);
    copy_float(stage + kStage.weight_floats_offset + 4 * thread,
               group_scale(p.b, group_scale_row(p.b, tile.group, weight), step));
  }
  if constexpr (is_groupwise(kFormat)) {
#pragma unroll 1
    for (int row = thread; row < tile.rows; row += 32 * loader_warps(kBlock)) {
      copy_float(stage + kStage.token_floats_offset + 4 * row,
                 group_scale(p.a, group_scale_row(p.a, 0, order.tokens[row]), step));
    }
  }
}

// All loader warps run this. The first also writes the orders, and loads the weights.
template <Format kFormat, Block kBlock, class Tiles>
__device__ __forceinline__ void load(const Params& params, uint32_t shared, int warp,
                                     Tiles& tiles) {
  constexpr Stage kStage = stage_of(kFormat, kBlock);
  constexpr int kLookAhead = 3;  // steps
  const int thread = 32 * warp + threadIdx.x % 32;
  const BlockSteps<kBlock> steps(params);
  const uint64_t policy = l2_policy(params.plan.read_once);
  const bool by_tma = kBlock == Block::kLarge && params.plan.tokens_by_tma;
  Ring stages = stage_ring(params, shared), orders = order_ring<kBlock>(params, shared);
  const auto load_weights = [&](const GroupTile& tile, int step) {
    stages.wait_until_empty();
    if (warp == 0 && elect_one()) {
      stages.full().arrive_and_expect(kStage.weight_floats_offset +
                                      (by_tma ? round_up(tile.rows, 16) * 128 * kStage.chunks : 0));
      for_weight_boxes<kFormat, kBlock>(
          params, tile, step, [&](int offset, const CUtensorMap& map, auto box) {
            tma_load(stages.stage() + offset, map, box, stages.full(), policy);
          });
    }
  };

  pdl_wait();
  if (params.plan.starts_next) pdl_trigger();
  GroupTile tile;
  if (warp == 0) tile = tiles.first();
  while (true) {
    Order<kBlock>& order = shared_at<Order<kBlock>>(orders.stage());
    if (warp == 0) {
      // The weights have the longest way to come.
      if (tile.exists()) load_weights(tile, steps.first);
      orders.wait_until_empty();
      if (tile.exists()) write_order<kFormat>(params, tile, order);
      if (thread == 0) order.tile = tile;
      orders.full().arrive();
    }
    orders.wait_until_full();
    tile = order.tile;
    if (!tile.exists()) break;
#pragma unroll 1
    for (int step = steps.first; step < steps.end; ++step, stages.advance()) {
      if (warp > 0 || step > steps.first) load_weights(tile, step);
      if (!by_tma) {
        copy_tokens<kFormat>(params, order, tile.rows, step, stages.stage(), thread);
      } else if (warp > 0 && elect_one()) {
        const uint64_t shared_by_all = l2_policy(false);
#pragma unroll 1
        for (int row = 0; row < tile.rows; row += 16) {
#pragma unroll
          for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
            tma_load(stages.stage() + kStage.tokens_offset + chunk * params.shared.chunk_bytes +
                         row * 128,
                     params.token_map,
                     Box<3>{{(step * kStage.chunks + chunk) * 128, tile.row + row, 0}},
                     stages.full(), shared_by_all);
          }
        }
      }
      if constexpr (weights_of(kFormat).scale == ScaleType::kFloat) {
        copy_float_scales<kFormat>(params, order, tile, step, stages.stage(), thread);
      }
      arrive_after_copies(stages.full());
      if (warp == 0 && step == max(steps.end - kLookAhead, 0)) tiles.look_ahead();
    }
    orders.empty().arrive();
    orders.advance();
    if (warp == 0) tile = tiles.next();
  }
  pdl_trigger();
  wait_for_copies();
}

}  // namespace flashinfer::gemm::hopper::grouped
