// Reads top-k ids for a binding.
#pragma once

#include "csrc/common/binding.h"
#include "csrc/moe/layer.h"

namespace flashinfer::moe {

inline Choices choices_of(const Argument& ids, int64_t first_expert, int64_t experts) {
  constexpr DLDataType kInt64{kDLInt, 64, 1};
  ids.on_gpu().dtype({kInt32, kInt64}).rank(2).contiguous();
  FLASHINFER_REQUIRE(0 < ids.tensor.numel() && ids.tensor.numel() < 1 << 30)
      << ids.name << " must have from 1 to 2^30 elements";
  FLASHINFER_REQUIRE(0 <= first_expert && first_expert < 1 << 30) << "first_expert is out of range";
  return {ids.data(),
          ids.tensor.dtype() == kInt64,
          static_cast<int32_t>(ids.tensor.numel()),
          Divisor(ids.tensor.size(1)),
          static_cast<int32_t>(first_expert),
          static_cast<int32_t>(experts)};
}

}  // namespace flashinfer::moe
