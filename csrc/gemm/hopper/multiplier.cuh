// What the mainloop asks of a format.
#pragma once

#include "csrc/gemm/hopper/pipeline.cuh"

namespace flashinfer::gemm::hopper {

// A multiplier is built from (params, seat, first weight of the first tile). It derives from this,
// replaces what it needs to, and adds `accumulate(tag, reader, step, sums)`.
template <Format kFormatValue, int kTokenCount>
struct BasicMultiplier {
  static constexpr Format kFormat = kFormatValue;
  static constexpr int kTokens = kTokenCount;
  // The sums are this many times too small.
  static constexpr float kGain = 1.0f;
  // Whether `accumulate` releases the stage before the one it acquires, and not that one.
  static constexpr bool kLags = false;

  // These two come before each tile. Only the second may read global memory.
  __device__ void move_to(TileIndex) {}
  __device__ void start_loads(int /*first_step*/) {}

  // Runs the loop over a tile's steps, with a tag for whatever must not be decided inside it.
  template <class Loop>
  __device__ __forceinline__ void run(int /*first_step*/, Loop loop) {
    loop(0);
  }
};

}  // namespace flashinfer::gemm::hopper
