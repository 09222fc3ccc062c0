// The warp that brings a tile's tokens, their float scales, and its epilogue's terms. A lone warp
// needs several cycles for an instruction, so it works out all that it can before a tile's steps.
#pragma once

#include "csrc/common/pdl.cuh"
#include "csrc/gemm/hopper/group_scales.cuh"
#include "csrc/gemm/hopper/grouped/copy.cuh"
#include "csrc/gemm/hopper/grouped/rings.cuh"
#include "csrc/gemm/hopper/mxfp8_multiplier.cuh"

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
      weight_scales_ =
          group_scale_row(p.b, tile.group, min(first_weight(params, tile, lane() % 2), p.n - 1));
    }
  }

  // For a large block that gathers.
  __device__ __forceinline__ void prepare_passes() {
#pragma unroll
    for (int i = 0; i < 4 * kPerLane; ++i)
      passes_[i] = token_of_pass(2 * i) | token_of_pass(2 * i + 1) << 16;
  }

  // Eight lanes copy a chunk of a token, which may be any row.
  __device__ __forceinline__ void copy(int step, uint32_t stage) {
    constexpr int kRowsAtOnce = kBlock == Block::kSmall ? 8 : kHasFloats ? 16 : 32;
    const int byte = step * kStage.chunks * 128 + lane() % 8 * 16,
              left = params_.token_bytes - byte;
    uint64_t from = reinterpret_cast<uint64_t>(params_.tokens) + (left > 0 ? byte : 0);
    uint32_t to = stage + kStage.tokens_offset + swizzled<128>(lane() / 8, lane() % 8 * 16),
             stride = params_.token_stride;
    asm volatile("" : "+l"(from), "+r"(to));
#pragma unroll
    for (int first = 0; first < 32 * kPerLane; first += kRowsAtOnce) {
      if (first > 0 && first >= tile_.rows) break;
      asm volatile("" : "+r"(stride));  // Or the products below would be of 64 bits by 64.
      uint64_t rows[kRowsAtOnce / 4];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce / 4; ++i) {
        const int pass = first / 4 + i;
        uint32_t token;
        if constexpr (kBlock == Block::kLarge) {
          asm volatile("prmt.b32 %0, %1, 0, %2;"
                       : "=r"(token)
                       : "r"(passes_[pass / 2]), "r"(pass % 2 ? 0x4432 : 0x4410));
        } else {
          token = token_of_pass(pass);
        }
        rows[i] = from + uint64_t{token} * stride;
        asm volatile("" : "+l"(rows[i]));
      }
      if (kBlock == Block::kLarge) finish_addresses(params_.steps, first);
#pragma unroll
      for (int i = 0; i < kRowsAtOnce / 4 * kStage.chunks; ++i) {
        const int pass = i / kStage.chunks, chunk = i % kStage.chunks;
        if (pass == 4 && first + 16 >= tile_.rows) return;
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
    if (lane() < 2)
      copy_float(stage + kStage.weight_floats_offset + 4 * lane(),
                 group_scale(p.b, weight_scales_, step));
    if (is_groupwise(kFormat))
      copy_float(stage + kStage.token_floats_offset + 4 * token_scale_slot(lane()),
                 token_scale(0, step));
  }

  // These two take the place of that, for a kernel that `joins_scales`.
  __device__ __forceinline__ void read_scales(int step) {
    of_weights_ = *group_scale(params_.problem.b, weight_scales_, step);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) of_tokens_[i] = *token_scale(i, step);
  }

  __device__ __forceinline__ void write_scales(uint32_t stage) const {
    float* const to =
        &shared_at<float>(stage + kStage.token_floats_offset) + token_scale_slot(lane());
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float of_half = __shfl_sync(~0u, of_weights_, half);
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) to[32 * (half * kPerLane + i)] = of_half * of_tokens_[i];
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

  // A pass copies four tokens.
  __device__ __forceinline__ uint32_t token_of_pass(int pass) const {
    return __shfl_sync(~0u, tokens_[pass / 8], pass % 8 * 4 + lane() / 8);
  }

  __device__ __forceinline__ const float* token_scale(int index, int step) const {
    const Operand& a = params_.problem.a;
    return group_scale(a, group_scale_row(a, 0, tokens_[index]), step);
  }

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
  // This lane's row of A in each pass, two to a register. Shuffles would queue behind the copies.
  uint32_t passes_[4 * kPerLane];
  uint32_t weight_scales_;  // of the half lane % 2
  float of_weights_, of_tokens_[kPerLane];
};

template <Format kFormat, Block kBlock>
__device__ __forceinline__ void load_tokens(const Params& params, uint32_t shared) {
  const BlockSteps<kBlock> steps(params);
  // The terms would hold up a small block's first step, and a large one has no registers to wait.
  const int step_of_terms = min(steps.first + 1, steps.end - 1);
  Ring stages = stage_ring(params, shared), orders = order_ring<kBlock>(params, shared);
  pdl_wait();
  if (params.plan.starts_next) pdl_trigger();
  for (;; orders.advance()) {
    orders.wait_until_full();
    Order<kBlock>& order = shared_at<Order<kBlock>>(orders.stage());
    const GroupTile tile = order.tile;
    if (!tile.exists()) break;
    TileTokens<kFormat, kBlock> tokens(params, tile);
    if constexpr (kBlock == Block::kLarge) {
      tokens.copy_terms(order);
      if (!params.tokens_by_tma) tokens.prepare_passes();
      if constexpr (joins_scales(kFormat, kBlock)) tokens.read_scales(0);
    }
#pragma unroll 1
    for (int step = steps.first; step < steps.end; ++step, stages.advance()) {
      stages.wait_until_empty();
      if (kBlock == Block::kLarge && params.tokens_by_tma) {
        tokens.load(step, stages.stage(), stages.full());
      } else {
        tokens.copy(step, stages.stage());
      }
      if constexpr (joins_scales(kFormat, kBlock)) {
        tokens.write_scales(stages.stage());
        stages.full().arrive();
        if (step + 1 < steps.end) tokens.read_scales(step + 1);
      } else if constexpr (weights_of(kFormat).scale == ScaleType::kFloat) {
        tokens.copy_float_scales(step, stages.stage());
      }
      if (kBlock == Block::kSmall && step == step_of_terms) tokens.copy_terms(order);
      arrive_after_copies(stages.full());
    }
    orders.empty().arrive();
  }
  pdl_trigger();
  wait_for_copies();
}

}  // namespace flashinfer::gemm::hopper::grouped
