// The expert layer's kernels, but for its GEMMs. All pointers are device memory, and rows of 16-bit
// values start at multiples of 16 bytes.
#pragma once

#include <cuda_runtime_api.h>

#include "csrc/moe/layer.h"

namespace flashinfer::moe {

constexpr int kMaxExperts = 1024;

struct Launch {
  cudaStream_t stream;
  bool pdl;
};

// Gives each choice a row: by expert, and within an expert in the choices' own order. Choices of no
// expert get the last rows.
struct Sorting {
  Choices choices;
  int32_t* offsets;  // experts + 1: the first row of each expert
  int32_t* rows;     // for each choice, or -1 if it has no expert
  int32_t* tokens;   // for each row
};

cudaError_t sort(const Sorting&, Launch);

// Replaces the gate's half of each contiguous row with the activation of both halves.
struct Gating {
  void* gate_up;
  bool is_fp16;
  int32_t rows;
  int32_t half_width;
  Activation activation;
};

cudaError_t activate(const Gating&, Launch);

enum class FloatType { kFp32, kFp16, kBf16 };

// Adds up each token's weighted rows, in the order of its choices.
struct Combination {
  Choices choices;
  const int32_t* rows;  // as `sort` gives them, or null if choice c has row c
  const void* weights;  // for each choice
  FloatType weight_type;
  const void* outputs;  // contiguous [choices, width]
  void* sums;           // contiguous [tokens, width]
  bool is_fp16;         // both of those
  int32_t width;
};

cudaError_t combine(const Combination&, Launch);

}  // namespace flashinfer::moe
