// The warp that brings a tile's tokens, their float scales, and its epilogue's terms. A lone warp
// needs several cycles for an instruction, so it works out all that it can before a tile's steps.
#pragma once

#include "csrc/common/pdl.cuh"
#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/grouped/copy.cuh"
#include "csrc/gemm/hopper/grouped/rings.cuh"

namespace flashinfer::gemm::hopper::grouped {

// Rows of a stage past the tile's repeat its last, or keep what they held. That affects only sums
// that are not stored.
template <Format kFormat, Block kBlock>
class TileTokens {
 public:
  __device__ TileTokens(const Params& params, const GroupTile& tile)
      : params_(params), tile_(tile) {
    const Problem& p = params.problem;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) tokens_[i] = tile.row + min(lane() + 32 * i, tile.rows - 1);
    if (params.token_rows) {
#pragma unroll
      for (uint32_t& token : tokens_)
        token = min(max(params.token_rows[token], 0), p.groups.a_row_count - 1);
    }
    if (kBlock == Block::kSmall && params.fusion.gathers)
      tokens_[0] = params.fusion.choices.top_k.quotient(tokens_[0]);
    if constexpr (kHasFloats) {
      const int weight =
          first_weight(params, tile, lane() / kConsumerWarps % 2) + lane() % kConsumerWarps * 16;
      weight_scales_ = group_scale_row(p.b, tile.group, min(weight, p.n - 1));
    }
  }

  // Eight lanes copy a chunk of a token, which may be any row.
  __device__ __forceinline__ void copy(int step, uint32_t stage) const {
    constexpr int kRowsAtOnce = kBlock == Block::kLarge ? 16 : 8;
    const int byte = step * kStage.chunks * 128 + lane() % 8 * 16,
              left = params_.token_bytes - byte;
    uint64_t from = reinterpret_cast<uint64_t>(params_.tokens) + (left > 0 ? byte : 0);
    uint32_t to = stage + kStage.tokens_offset + swizzled<128>(lane() / 8, lane() % 8 * 16),
             stride = params_.token_stride;
    asm volatile("" : "+l"(from), "+r"(to), "+r"(stride));
#pragma unroll
    for (int first = 0; first < 32 * kPerLane; first += kRowsAtOnce) {
      if (first > 0 && first >= tile_.rows) break;
      uint64_t rows[kRowsAtOnce / 4];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce / 4; ++i) {
        rows[i] = from +
                  uint64_t{__shfl_sync(~0u, tokens_[first / 32], first % 32 + 4 * i + lane() / 8)} *
                      stride;
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce / 4 * kStage.chunks; ++i) {
        const int pass = i / kStage.chunks, chunk = i % kStage.chunks;
        copy_16(
            (to ^ pass % 2 * 64) + (first + 4 * pass) * 128 + chunk * params_.shared.chunk_bytes,
            reinterpret_cast<const uint8_t*>(rows[pass]) + 128 * chunk, left > 128 * chunk);
      }
    }
  }

  // For tokens that are neighbours. TMA takes fewer instructions, and L2 merges more of its
  // requests.
  __device__ __forceinline__ void load(int step, uint32_t stage, Barrier full) const {
    if (!elect_one()) return;
    const uint64_t policy = l2_policy(false);
    expect_bytes(full, round_up(uint32_t(tile_.rows), 16u) * 128 * kStage.chunks);
#pragma unroll 1
    for (int row = 0; row < tile_.rows; row += 16) {
#pragma unroll
      for (int chunk = 0; chunk < kStage.chunks; ++chunk) {
        tma_load(stage + kStage.tokens_offset + chunk * params_.shared.chunk_bytes + row * 128,
                 params_.token_map,
                 Box<3>{{(step * kStage.chunks + chunk) * 128, tile_.row + row, 0}}, full, policy);
      }
    }
  }

  __device__ __forceinline__ void copy_float_scales(int step, uint32_t stage) const {
    const Problem& p = params_.problem;
    if (kHasFloats && lane() < 2 * kConsumerWarps) {
      copy_float(stage + kStage.weight_floats_offset + 4 * lane(),
                 group_scale(p.b, weight_scales_, step));
    }
    if constexpr (is_groupwise(kFormat)) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        copy_float(stage + kStage.token_floats_offset + 4 * lane() + 128 * i,
                   group_scale(p.a, group_scale_row(p.a, 0, tokens_[i]), step));
      }
    }
  }

  __device__ __forceinline__ void copy_terms(Order<kBlock>& order) const {
    const Epilogue& e = params_.problem.epilogue;
    if (e.column_scales)
      copy_columns(order.column_scales,
                   e.column_scales + int64_t{tile_.group} * e.column_scale_stride);
    if (e.bias)
      copy_columns(order.bias,
                   static_cast<const uint16_t*>(e.bias) + int64_t{tile_.group} * e.bias_stride);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (e.tensor_scales[i] && lane() == 0) {
        copy_float(shared_address(order.tensor_scales + i),
                   e.tensor_scales[i] + tile_.group * e.tensor_scale_strides[i]);
      }
    }
    if (takes_row_scales(kFormat) && params_.row_scales) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const uint32_t row = params_.fusion.token_scales
                                 ? tokens_[i]
                                 : tile_.row + min(lane() + 32 * i, tile_.rows - 1);
        copy_float(shared_address(order.row_scales + lane() + 32 * i), params_.row_scales + row);
      }
    }
  }

 private:
  static constexpr Stage kStage = stage_of(kFormat, kBlock);
  static constexpr int kPerLane = widest(kFormat, kBlock) / 32;
  static constexpr bool kHasFloats = weights_of(kFormat).scale == ScaleType::kFloat;

  static __device__ int lane() { return threadIdx.x % 32; }

  template <class T>
  __device__ __forceinline__ void copy_columns(T* to, const T* from) const {
    constexpr int kAtOnce = 16 / sizeof(T);
#pragma unroll
    for (int first = 0; first < 2 * kHalfWeights; first += 32 * kAtOnce) {
      const uint32_t i = first + lane() * kAtOnce;
      const int column = first_weight(params_, tile_, i / kHalfWeights) + i % kHalfWeights;
      if (column < params_.problem.n) copy_16(shared_address(to + i), from + column);
    }
  }

  const Params& params_;
  GroupTile tile_;
  uint32_t tokens_[kPerLane];  // the rows of A for the tile's rows lane, lane + 32, and so on
  uint32_t weight_scales_;
};

template <Format kFormat, Block kBlock>
__device__ __forceinline__ void load_tokens(const Params& params, uint32_t shared) {
  const BlockSteps<kBlock> steps(params);
  // The terms would only hold up the first step.
  const int step_of_terms = min(steps.first + 1, steps.end - 1);
  Ring stages = stage_ring(params, shared), orders = order_ring<kBlock>(params, shared);
  pdl_wait();
  if (params.plan.starts_next) pdl_trigger();
  for (;; orders.advance()) {
    orders.wait_until_full();
    Order<kBlock>& order = shared_at<Order<kBlock>>(orders.stage());
    const GroupTile tile = order.tile;
    if (!tile.exists()) break;
    const TileTokens<kFormat, kBlock> tokens(params, tile);
#pragma unroll 1
    for (int step = steps.first; step < steps.end; ++step, stages.advance()) {
      stages.wait_until_empty();
      if (kBlock == Block::kLarge && params.tokens_by_tma) {
        tokens.load(step, stages.stage(), stages.full());
      } else {
        tokens.copy(step, stages.stage());
      }
      tokens.copy_float_scales(step, stages.stage());
      if (step == step_of_terms) tokens.copy_terms(order);
      arrive_after_copies(stages.full());
    }
    orders.empty().arrive();
  }
  pdl_trigger();
  wait_for_copies();
}

}  // namespace flashinfer::gemm::hopper::grouped
