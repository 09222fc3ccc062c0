// What the Hopper kernel is launched with: a plan, and all that the host can work out from it.
#pragma once

#include <cuda.h>

#include "csrc/gemm/hopper/plan.h"
#include "csrc/gemm/tile_order.h"

namespace flashinfer::gemm::hopper {

struct Params {
  CUtensorMap weights;
  CUtensorMap weight_scales;
  CUtensorMap tokens;
  CUtensorMap out;
  Problem problem;  // with A and B, and M and N, exchanged if the tile is transposed
  Plan plan;

  TileOrder order;
  // TMA is slow to fill in rows that do not exist. Where scales allow it, a tile that would stick
  // out starts here instead, and repeats part of its neighbour's work.
  int last_m;
  int last_n;
  int steps_per_part;  // of K, and one more in the first `longer_parts`
  int longer_parts;

  // Jobs are numbered: whole tiles, then tails, then the heads that are left of those tiles.
  uint32_t first_tail;
  uint32_t first_head;
  uint32_t jobs;
  Divisor tiles_with_tails;
  uint64_t* seals;
  uint64_t seal;
  float4* tail_squares;

  StageLayout stage;
  int stage_bytes;
  int tma_bytes;       // that arrive in a stage
  int token_rows;      // that one block loads by TMA
  int log2_batches;    // in which the helpers widen the tokens of a stage
  int fill_arrivals;   // at a stage's barrier before it is full
  int drain_arrivals;  // and before it is empty
  Divisor squares_per_block;
  int inbox_offset;
  int barriers_offset;
};

// The three warpgroups start with equal shares of the registers.
FLASHINFER_HOST_DEVICE constexpr int consumer_registers(Format format, int tokens) {
  return !is_narrow(tokens) ? 232 : widens_in_block(format, tokens) ? 88 : tokens <= 16 ? 96 : 104;
}

FLASHINFER_HOST_DEVICE constexpr int producer_registers(Format format, int tokens) {
  return 3 * (is_narrow(tokens) ? 80 : 168) - 2 * consumer_registers(format, tokens);
}

// Two of the helper warps bring the scales of MXFP8 tokens.
constexpr int kScaleWarps = 2;

// Whether the consumers load from a stage what the helpers stored there. Then every lane releases
// it. One would do, but racecheck does not take one lane's word for the others.
FLASHINFER_HOST_DEVICE constexpr bool releases_by_lane(Format format, int tokens) {
  return stage_layout(format, tokens).floats > 0 ||
         (widens_in_block(format, tokens) && tokens == 8);
}

// The parts of `run` that are CUDA.
cudaError_t launch_widen_tokens(const Problem&, const LaunchContext&);
cudaError_t launch_fp8(const Params&, const LaunchContext&);
cudaError_t launch_mx(const Params&, const LaunchContext&);
cudaError_t launch_nvfp4(const Params&, const LaunchContext&);

}  // namespace flashinfer::gemm::hopper
