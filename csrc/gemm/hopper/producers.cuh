// The third warpgroup fills the stages. One thread of its first warp drives TMA; the other warps
// help: they prefetch, and bring what TMA cannot fetch as it is.
#pragma once

#include <cstdint>

#include "csrc/common/pdl.cuh"
#include "csrc/common/prefetch.cuh"
#include "csrc/gemm/hopper/fp8_multipliers.cuh"
#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/operands.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

constexpr int kHelperWarps = 3;

// Calls `copy(offset in the stage, tensor map, box)` for the weights of a step and for their
// scales.
template <Format kFormat, int kTokens, class Copy>
__device__ __forceinline__ void for_weight_boxes(const Params& params, TileIndex first, int step,
                                                 Copy copy) {
  constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  const Problem& p = params.problem;
  if constexpr (kFormat == Format::kBf16Nvfp4) {
    const int tile = step * kStage.slabs, row = first.n / kPackedTileRows;
    copy(kStage.weights_offset, params.weights, Box<2>{{tile * (kPackedTileValueBytes / 8), row}});
    copy(kStage.packed_scales_offset(params.plan.weights()), params.weight_scales,
         Box<2>{{tile * (kPackedTileScaleBytes / 8), row}});
  } else {
    const bool plain = p.b_layout == WeightLayout::kRowMajor;
    const bool blocked = p.b_layout == WeightLayout::kShuffledBlocked;
    const int batch = p.b.batch_stride ? first.batch : 0;
    copy(kStage.weights_offset, params.weights,
         Box<5>{{blocked ? 0 : step * kStage.weight_row_bytes, plain ? first.n : 0, 0,
                 plain ? 0 : first.n / 32, blocked ? step : batch}});
    if constexpr (kStage.atoms > 0) {
      const int atom = step * kStage.k / (kFormat == Format::kNvfp4 ? 64 : 128);
      copy(kStage.atoms_offset, params.weight_scales,
           Box<2>{{atom * (kScaleAtomBytes / 8), first.n / 128}});
    }
  }
}

// Keeps memory busy from the previous kernel's last load to this one's first. That kernel may still
// be writing B, but a prefetch is only a hint. Requests go out no faster than memory serves them,
// since a queue of them would hold up both kernels' loads.
template <Format kFormat, int kTokens>
__device__ __forceinline__ void prefetch_b(const Params& params, const Share& share,
                                           Barrier loads_begun) {
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  const Problem& p = params.problem;
  const TileIndex first = share.first;
  if constexpr (kFormat == Format::kFp8Groupwise) {
#pragma unroll 1
    for (int step = share.first_step + threadIdx.x % 32; step < share.end_step; step += 32) {
      if constexpr (kTransposed) {
        prefetch_to_l2(group_scale(p.a, group_scale_row(p.a, first.m), step));
        prefetch_to_l2(
            group_scale(p.a, group_scale_row(p.a, min(first.m + kTokens, p.m) - 1), step));
      } else {
        prefetch_to_l2(group_scale(p.b, group_scale_row(p.b, first.n), step));
      }
    }
  }
  if (!elect_one()) return;
  const int end = min(share.first_step + params.plan.prefetch, share.end_step);
  uint32_t due = clock();
#pragma unroll 1
  for (int step = share.first_step; step < end && !loads_begun.has_completed(0);) {
    if (static_cast<int32_t>(static_cast<uint32_t>(clock()) - due) < 0) {
      __nanosleep(20);
      continue;
    }
    if constexpr (kTransposed) {
      tma_prefetch(params.tokens,
                   Box<3>{{step * 128, first.m + share.side * params.token_rows, 0}});
    } else {
      for_weight_boxes<kFormat, kTokens>(
          params, first, step,
          [](int, const CUtensorMap& map, auto box) { tma_prefetch(map, box); });
    }
    due += params.plan.pace;
    ++step;
  }
}

template <Format kFormat, int kTokens>
__device__ __forceinline__ void produce(const Params& params, const Share& share, Ring ring,
                                        Barrier loads_begun) {
  constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  const Plan& plan = params.plan;
  const uint32_t tiles = params.order.count();
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  const uint64_t weights_policy = l2_policy(plan.read_once && !kTransposed);
  const uint64_t tokens_policy = l2_policy(plan.read_once && kTransposed);
  const uint16_t multicast = plan.pair == 2 ? 3 << (share.rank - share.side) : 0;
  const int skipped_tokens = share.side * params.token_rows;

  TileIndex first = share.first;
  bool has_waited = false;
  for (uint32_t tile = share.first_tile;;) {
    tile += plan.clusters;
    const int trigger_step =
        tile < tiles ? -1 : max(share.end_step - 1 - plan.lead, share.first_step);
    const int batch = params.problem.a.batch_stride ? first.batch : 0;
#pragma unroll 1
    for (int step = share.first_step; step < share.end_step; ++step, ring.advance()) {
      ring.wait_until_empty();
      ring.full().arrive_and_expect(params.tma_bytes);
      // As little as possible lies between the wait and the first load.
      if (!has_waited) {
        pdl_wait();
        loads_begun.arrive();
        has_waited = true;
      }
      for_weight_boxes<kFormat, kTokens>(
          params, first, step, [&](int offset, const CUtensorMap& map, auto box) {
            tma_load(ring.stage() + offset, map, box, ring.full(), weights_policy);
          });
#pragma unroll
      for (int slab = 0; slab < (widens_in_block(kFormat, kTokens) ? 0 : kStage.slabs); ++slab) {
        tma_load(ring.stage() + slab * kStage.slab_bytes + skipped_tokens * 128, params.tokens,
                 Box<3>{{(step * kStage.slabs + slab) * 128, first.m + skipped_tokens, batch}},
                 ring.full(), tokens_policy, multicast);
      }
      if (step == trigger_step) pdl_trigger();
    }
    if (tile >= tiles) break;
    first = share.origin(params, tile);
  }
  // The block has to outlive the last arrivals from the other of its pair.
  for (int i = 0; plan.pair > 1 && i < plan.stages; ++i, ring.advance()) ring.wait_until_empty();
}

// Brings the MXFP8 scales of the 16 tokens of a block's only tile into the stages, as floats. Two
// warps have a lane for each token and block of a step, and load a few steps ahead.
constexpr int kScaleWarps = 2;

__device__ __forceinline__ void produce_token_scales(const Params& params, const Share& share,
                                                     Ring ring, int helper) {
  constexpr StageLayout kStage = stage_layout(Format::kMxfp8, 16);
  constexpr int kInFlight = 4;
  const Problem& p = params.problem;
  const int token = 8 * helper + threadIdx.x % 32 / 4, block = threadIdx.x % 4;
  const int row = share.first.m + token, blocks = p.k / 32;
  const SfLayout layout = a_scale_layout(p);
  const uint8_t* scales =
      static_cast<const uint8_t*>(p.a.scales) + scale_index(layout, row, block, blocks);
  const int64_t scales_per_step = scale_index(layout, 0, 4, blocks);
  const uint32_t slot = kStage.floats_offset + 64 * block + 4 * token_scale_slot(token);

  uint32_t next[kInFlight];
  const auto load = [&](int step) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const bool exists = row < p.m && 4 * (step + i) + block < blocks;
      next[i] = exists ? scales[(step + i) * scales_per_step] : 0;
    }
  };
  pdl_wait();
  load(share.first_step);
#pragma unroll 1
  for (int step = share.first_step; step < share.end_step; step += kInFlight) {
    float current[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) current[i] = ue8m0_to_float(next[i]);
    load(step + kInFlight);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (step + i == share.end_step) return;
      ring.wait_until_empty();
      shared_at<float>(ring.stage() + slot) = current[i];
      ring.full().arrive();
      ring.advance();
    }
  }
}

// Widens the 16 tokens of a block's only tile into the stages. The warps take turns at slabs. Rows
// past M keep whatever they held, since their sums are never stored.
template <Format kFormat, class Element>
__device__ __forceinline__ void produce_tokens(const Params& params, const Share& share, Ring ring,
                                               int turn) {
  constexpr StageLayout kStage = stage_layout(kFormat, 16);
  constexpr int kInFlight = 2;
  const Problem& p = params.problem;
  const uint32_t row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
  const uint32_t first = share.first.m, rows = p.m - first;
  const uint32_t end = share.end_step * kStage.slabs;

  const SfLayout layout = a_scale_layout(p);
  const uint32_t blocks = p.k / Element::kBlock;
  const uint32_t scales_per_8_rows = scale_index(layout, 8, 0, blocks);
  const uint32_t scales_per_4_blocks = scale_index(layout, 0, 4, blocks);
  const uint8_t* scales =
      static_cast<const uint8_t*>(p.a.scales) + scale_index(layout, first + row, 0, blocks);
  const uint8_t* values = static_cast<const uint8_t*>(p.a.data) + (first + row) * p.a.row_stride;

  struct Raw {
    Unit<Element> units[2];
    uint32_t scales[2];
  };
  const auto load = [&](uint32_t slab) {
    const uint32_t unit = 4 * slab + quarter, block = unit / (Element::kBlock / 16);
    Raw raw = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (slab < end && block < blocks && 8 * i + row < rows) {
        raw.units[i] =
            reinterpret_cast<const Unit<Element>*>(values + 8 * i * p.a.row_stride)[unit];
        raw.scales[i] = scales[i * scales_per_8_rows + block / 4 * scales_per_4_blocks + block % 4];
      }
    }
    return raw;
  };

  uint32_t step = share.first_step, slab = step * kStage.slabs + turn;
  pdl_wait();
  Raw raw[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) raw[i] = load(slab + i * kHelperWarps);
#pragma unroll 1
  while (true) {
#pragma unroll
    for (Raw& current : raw) {
      if (slab >= end) return;
      ring.advance(slab / kStage.slabs - step);
      step = slab / kStage.slabs;
      ring.wait_until_empty();
      const uint32_t mine =
          ring.stage() + slab % kStage.slabs * kStage.slab_bytes + swizzled<128>(row, 4 * quarter);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (i > 0 && rows <= 8) break;
        uint32_t pairs[8];
        Element::widen(current.units[i].words, current.scales[i], pairs);
#pragma unroll
        for (int j = 0; j < 8; ++j) shared_at<uint32_t>((mine ^ 16 * j) + i * 8 * 128) = pairs[j];
      }
      publish_to_async();
      ring.full().arrive();
      current = load(slab + kInFlight * kHelperWarps);
      slab += kHelperWarps;
    }
  }
}

}  // namespace flashinfer::gemm::hopper
