// The third warpgroup fills the stages. One thread of its first warp drives TMA; the other warps
// help with what TMA cannot fetch as it is.
#pragma once

#include <cstdint>

#include "csrc/common/pdl.cuh"
#include "csrc/gemm/hopper/fp8_multipliers.cuh"
#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/operands.cuh"
#include "csrc/gemm/pack_weights.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

constexpr int kHelperWarps = 3;

// How many of the helpers bring a stage's scales as floats.
FLASHINFER_HOST_DEVICE constexpr int scale_warps(const StageLayout& stage) {
  return stage.floats > 32 ? 2 : stage.floats > 0;
}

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
    copy(kStage.atoms_offset, params.weight_scales,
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

template <Format kFormat, int kTokens>
__device__ __forceinline__ void produce(const Params& params, const Share& share, Ring ring) {
  constexpr StageLayout kStage = stage_layout(kFormat, kTokens);
  const Plan& plan = params.plan;
  const uint32_t tiles = params.order.count();
  constexpr bool kTransposed = transposes(kFormat, kTokens);
  const uint64_t weights_policy = l2_policy(plan.read_once && !kTransposed);
  const uint64_t tokens_policy = l2_policy(plan.read_once && kTransposed);
  const uint16_t multicast = plan.pair == 2 ? 3 << (share.rank - share.side) : 0;
  const int skipped_tokens = share.side * params.token_rows;

  TileIndex first = share.origin(params, share.first_tile);
  if (!widens_in_block(kFormat, kTokens)) prefetch_descriptor(params.tokens);
  // This keeps memory busy from the previous kernel's last load to this one's first. That kernel
  // may still be writing the weights, but a prefetch is only a hint.
#pragma unroll 1
  for (int step = share.first_step; step < min(share.first_step + plan.prefetch, share.end_step);
       ++step) {
    if constexpr (kTransposed) {
      tma_prefetch(params.tokens, Box<3>{{step * 128, first.m + skipped_tokens, 0}});
    } else {
      for_weight_boxes<kFormat, kTokens>(
          params, first, step,
          [](int, const CUtensorMap& map, auto box) { tma_prefetch(map, box); });
    }
  }
  pdl_wait();

  for (uint32_t tile = share.first_tile;;) {
    tile += plan.clusters;
    const int trigger_step =
        tile < tiles ? -1 : max(share.end_step - 1 - plan.lead, share.first_step);
    const int batch = params.problem.a.batch_stride ? first.batch : 0;
#pragma unroll 1
    for (int step = share.first_step; step < share.end_step; ++step, ring.advance()) {
      if (step == trigger_step) pdl_trigger();
      ring.wait_until_empty();
      ring.full().arrive_and_expect(params.tma_bytes);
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
    }
    if (tile >= tiles) break;
    first = share.origin(params, tile);
  }
  // The block has to outlive the last arrivals from the other of its pair.
  for (int i = 0; plan.pair > 1 && i < plan.stages; ++i, ring.advance()) ring.wait_until_empty();
}

// Scales are fetched four steps at a time, which is one load if K is their contiguous axis. A
// source of them has `prefetch`, `load(first of a tile, step)` and `store(floats of a stage, which
// of the four)`.

// The products of both operands' groupwise scales, with any strides, which TMA could not offer. One
// side of the tile has a scale per row, which the lanes share out; the other has one per run.
template <int kTokens>
class GroupwiseScales {
 public:
  __device__ GroupwiseScales(const Problem& p, int helper)
      : p_(p), row_(32 * helper + threadIdx.x % 32) {}

  // B's scales are as cold as its values, and there are too few to hide the latency of memory.
  __device__ void prefetch(TileIndex first, const Share& share) const {
    const Operand& by_run = kTransposed ? p_.a : p_.b;
#pragma unroll 1
    for (int i = row_ + share.first_step * kRuns; i < share.end_step * kRuns; i += kWarps * 32) {
      prefetch_to_l2(row(!kTransposed, first, i % kRuns * kRun) +
                     i / kRuns * by_run.scale_k_stride);
    }
  }

  __device__ void load(TileIndex first, int step) {
    const int steps = p_.k / 128;
    const Operand& by_row = kTransposed ? p_.b : p_.a;
    const Operand& by_run = kTransposed ? p_.a : p_.b;
    const int run = min(row_ % 32 / 4, kRuns - 1);
    of_run_ = row(!kTransposed, first,
                  run * kRun)[min(step + row_ % 4, steps - 1) * by_run.scale_k_stride];
    const bool whole = by_row.scale_k_stride == 1 && (steps | by_row.scale_row_stride) % 4 == 0 &&
                       reinterpret_cast<uintptr_t>(by_row.scales) % 16 == 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const float* scales = row(kTransposed, first, row_ + 64 * i);
      if (whole) {
        reinterpret_cast<float4&>(of_rows_[i]) = *reinterpret_cast<const float4*>(scales + step);
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          of_rows_[i][j] = scales[min(step + j, steps - 1) * by_row.scale_k_stride];
      }
    }
  }

  __device__ void store(uint32_t floats, int which) const {
    const int slot = kTransposed ? weight_scale_slot(row_) : token_scale_slot(row_);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const float of_run = __shfl_sync(~0u, of_run_, 4 * run + which);
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (kTokens > 16 || row_ < 16)
          shared_at<float>(floats + 4 * (run * kTileWeights + 64 * i + slot)) =
              of_run * of_rows_[i][which];
      }
    }
  }

 private:
  static constexpr bool kTransposed = transposes(Format::kFp8Groupwise, kTokens);
  static constexpr int kRun = uniform_scale_run(kTokens), kRuns = kTransposed ? kTokens / kRun : 1;
  static constexpr int kPerLane = kTransposed ? 2 : 1;
  static constexpr int kWarps = scale_warps(stage_layout(Format::kFp8Groupwise, kTokens));

  __device__ const float* row(bool of_weights, TileIndex first, int offset) const {
    const Operand& operand = of_weights ? p_.b : p_.a;
    const int index =
        of_weights ? min(first.n + offset, p_.n - 1) : min(first.m + offset, p_.m - 1);
    return static_cast<const float*>(operand.scales) +
           (index >> operand.scale_rows_log2) * operand.scale_row_stride;
  }

  const Problem& p_;
  int row_;
  float of_run_;
  alignas(16) float of_rows_[kPerLane][4];
};

// The MXFP8 scales of 16 tokens, one lane for each token and block of a step.
class Mxfp8TokenScales {
 public:
  __device__ Mxfp8TokenScales(const Problem& p, int helper)
      : p_(p), token_(8 * helper + threadIdx.x % 32 / 4), block_(threadIdx.x % 4) {}

  __device__ void prefetch(TileIndex, const Share&) const {}

  __device__ void load(TileIndex first, int step) {
    const int row = first.m + token_, blocks = p_.k / 32;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int block = 4 * (step + i) + block_;
      const int64_t index = scale_index(a_scale_layout(p_), row, block, blocks);
      codes_[i] =
          row < p_.m && block < blocks ? static_cast<const uint8_t*>(p_.a.scales)[index] : 0;
    }
  }

  __device__ void store(uint32_t floats, int which) const {
    shared_at<float>(floats + 64 * block_ + 4 * token_scale_slot(token_)) =
        ue8m0_to_float(codes_[which]);
  }

 private:
  const Problem& p_;
  int token_, block_;
  uint32_t codes_[4];
};

template <class Scales>
__device__ __forceinline__ void produce_scales(const Params& params, const Share& share, Ring ring,
                                               Scales scales, int floats_offset) {
#pragma unroll 1
  for (uint32_t tile = share.first_tile; tile < params.order.count();
       tile += params.plan.clusters) {
    const TileIndex first = share.origin(params, tile);
    scales.prefetch(first, share);
    pdl_wait();
    scales.load(first, share.first_step & ~3);
#pragma unroll 1
    for (int step = share.first_step & ~3; step < share.end_step; step += 4) {
      const Scales current = scales;
      if (step + 4 < share.end_step) scales.load(first, step + 4);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (step + i < share.first_step || step + i >= share.end_step) continue;
        ring.wait_until_empty();
        current.store(ring.stage() + floats_offset, i);
        ring.full().arrive();
        ring.advance();
      }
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
  const uint32_t first = share.origin(params, share.first_tile).m, rows = p.m - first;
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
