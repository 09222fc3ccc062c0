// What the mainloop asks of a format.
#pragma once

#include "csrc/gemm/epilogue.cuh"
#include "csrc/gemm/hopper/ring.cuh"

namespace flashinfer::gemm::hopper {

// Where a weight's four scales lie in a scale tile. TMA puts shuffled values back in order, but not
// these.
__device__ __forceinline__ uint32_t place_in_scale_tile(const Problem& p, uint32_t weight) {
  const uint32_t row = p.b_layout == WeightLayout::kShuffled ? shuffled_row(weight) : weight;
  return scale_index(SfLayout::k128x4, row % 128, 0, 4);
}

// Those of a job that a warp has: from `first` to below `end`, with `Plan::turns` between them.
struct Steps {
  int first;
  int end;
};

// A multiplier is built from (params, warp). It derives from this, replaces what it needs to, and
// adds
//
//   void multiply(plan, steps, reader, scale, sums, loop)
//
// which sets `sums` to the tensor's scale times a job's products. It decides all that must not be
// decided in each step, and then calls `loop(function)` once, to have `function(step)` called for
// each.
template <Format kFormatValue, int kCapacity>
struct BasicMultiplier {
  static constexpr Format kFormat = kFormatValue;
  static constexpr int kTokens = kCapacity;
  // Steps in the body of the loop.
  static constexpr int kUnroll = 1;

  // These two come before each job. Only the second may read global memory.
  __device__ void move_to(TileIndex) {}
  __device__ void start_loads(int /*first_step*/) {}
};

}  // namespace flashinfer::gemm::hopper
