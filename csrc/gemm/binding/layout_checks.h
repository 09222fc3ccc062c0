// How a GEMM's tensors must lie in memory. Each function raises ValueError with the tensor's name.
#pragma once

#include <cstdint>
#include <string>

#include "csrc/common/binding.h"
#include "csrc/common/scale_layout.h"
#include "csrc/gemm/problem.h"

namespace flashinfer::gemm {

inline constexpr int kOperandAlignment = 16;

// Such as "[128, 4]".
std::string shape_text(const TensorView& tensor);

// A tensor with all but its last dimension merged into one of rows, unless it is a batch.
class Rows {
 public:
  Rows(const Argument& whole, bool batched);
  Rows(const Rows&) = delete;
  operator Argument() const { return {name, tensor}; }

 private:
  int64_t shape_[2], strides_[2];

 public:
  const char* const name;
  const TensorView tensor;
};

// The first of the `count` tensors along dimension 0, and the bytes from each to the next.
Argument first_of(const Argument& stack, int64_t count, int64_t* stride);

// Checks the dtype of an operand's values. The result matters only for FP8.
Fp8Type read_value_type(const Argument& values, const OperandTraits& traits, bool e5m2 = false);

// Fills in the strides of a [rows, K] matrix or its transpose, or of a batch of them.
void read_values(const Argument& values, bool transposed, Operand* operand);

// Checks the swizzled one-byte scales of a [rows, k] matrix. They may be flat, a matrix or
// its `.T`. A square one must be whichever of the last two is usual.
void check_block_scales(const Argument& scales, const OperandTraits& traits, SfLayout layout,
                        int64_t rows, int64_t k, bool usually_transposed);

// Checks the 128x4 scales of `count` [rows, k] matrices, and returns the bytes of each one's.
int64_t check_stacked_scales(const Argument& scales, const OperandTraits& traits, int64_t count,
                             int64_t rows, int64_t k);

// Checks that there is room for the scales of Groups::padded_a_scales, wherever the groups start.
void check_scales_per_group(const Argument& scales, const OperandTraits& traits, int64_t groups,
                            int64_t rows, int64_t k);

// An operand's float scales: one for each row or each 128 rows, in each group along K.
class GroupScales {
 public:
  GroupScales(const Argument& scales, int64_t operand_rows, int64_t groups, bool per_128_rows);

  // Fills in the strides of scales that are [rows, groups], or [groups, rows] if `groups_first`.
  void read(bool groups_first, Operand* operand) const;

  // Whether the tensor is [groups, rows] and not its `.T`, given which of the two is contiguous.
  bool has_groups_first(bool rows_are_contiguous) const;

  bool is_square() const { return rows_ == groups_ && rows_ > 1; }

 private:
  Argument scales_;
  int32_t rows_log2_;
  int64_t rows_, groups_;
};

// TensorRT-LLM stores the scales of A as [groups, rows] and those of B as [rows, groups]. Callers
// pass those tensors or their `.T`. `mode_is_mn` says that they gave scale_major_mode="MN".
void read_trtllm_group_scales(const GroupScales& a, const GroupScales& b, bool mode_is_mn,
                              Problem* problem);

// Packed weights hold K rounded up to whole tiles. Their scales record the rest, as one further
// dimension of size 1 for each block of the last tile. Scales without any fit every such K.
void require_packed_k(const Argument& scales, const OperandTraits& traits, int64_t k);

// Checks the values or scales of packed [n, k] weights: [ceil(N/16), ceil(K/64), tile_bytes].
void check_packed_tiles(const Argument& tiles, int64_t n, int64_t k, int tile_bytes);

// Fills in the type and strides of an output that has the right shape and dtype.
void read_output(const Argument& out, Problem* problem);

}  // namespace flashinfer::gemm
