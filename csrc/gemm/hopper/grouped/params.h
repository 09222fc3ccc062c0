// What the grouped kernel is launched with.
#pragma once

#include <cuda.h>

#include "csrc/gemm/hopper/grouped/plan.h"
#include "csrc/gemm/shards.h"

namespace flashinfer::gemm::hopper::grouped {

struct Params {
  CUtensorMap weights;
  CUtensorMap weight_scales;
  CUtensorMap token_map;
  Problem problem;
  Fusion fusion;
  Plan plan;
  EvenSchedule schedule;
  SharedLayout shared;

  // The tokens as the tensor cores take them: A itself, or its rows in the product's order,
  // widened.
  const uint8_t* tokens;
  uint32_t token_stride;
  int token_bytes;
  const int32_t* token_rows;  // as Groups::a_rows, for those

  bool tokens_by_tma;

  int batch_mask, scale_batch_mask;  // 0 if all groups share the weights, or their scales
  const float* row_scales;
  int columns;      // that are stored
  int second_half;  // how many weights after a tile's first it starts
  int steps;
  Divisor split;
  unsigned long long* counter;
};

// The part of `run` that is CUDA.
struct Kernel {
  using Params = grouped::Params;
  static constexpr int kShards = 8;

  template <Format kFormat>
  static cudaError_t launch(const Params&, const LaunchContext&);
};

}  // namespace flashinfer::gemm::hopper::grouped
