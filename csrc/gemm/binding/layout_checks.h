// How a GEMM's tensors must lie in memory. Each function raises ValueError with the tensor's name.
#pragma once

#include <cstdint>

#include "csrc/common/binding.h"
#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

inline constexpr int kOperandAlignment = 16;

// Fills in the address and strides of a matrix, or of a batch of them along dimension 0.
void read_values(const Argument& values, int row_dim, int k_dim, Operand* operand);

// The address of the swizzled one-byte scales of a [rows, k] matrix.
const void* read_block_scales(const Argument& scales, Format format, SfLayout layout, int64_t rows,
                              int64_t k);

// Fills in float scales from a [rows or ceil(rows / 128), groups] tensor or from its transpose.
void read_group_scales(const Argument& scales, int64_t rows, int64_t groups, bool per_128_rows,
                       bool transposed, Operand* operand);

// The address of the values or scales of packed [n, k] weights, as [N/16, ceil(K/64), tile_bytes].
void* read_packed_tiles(const Argument& tiles, int64_t n, int64_t k, int tile_bytes);

// Fills in the address, type and strides of an output that has the right shape.
void read_output(const Argument& out, Problem* problem);

// A kernel's blocks write their results while others still read.
void require_disjoint(const Argument& out, const Argument& input);

}  // namespace flashinfer::gemm
