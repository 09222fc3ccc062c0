// Adds up the teams' sums in a fixed order, applies the epilogue and stores a tile.
#pragma once

#include "csrc/gemm/overflow.cuh"
#include "csrc/gemm/pipelined/ptx.cuh"
#include "csrc/gemm/scheduler.h"

namespace flashinfer::gemm::pipelined {

// The 32 columns of a warp, and of the warps of other teams that have the same weights. They leave
// a slice's sums in shared memory, and share out its tokens.
template <Format kFormat, Size kSize>
class Columns {
  static constexpr int kSlice = limits_of(kSize).slice, kPart = kSlice * kSumsPitch;
  // A warp stores four rows with each instruction, and has this many on their way.
  static constexpr int kBatch = kSize == Size::kWide ? 4 : 1;

 public:
  // Made before the main loop, which hides the time that the terms take to come.
  __device__ Columns(const Problem& p, TileIndex first, float gain) : p_(p), first_(first) {
    const TensorScale scale(p, first.batch);
    own_ = column_terms(p.epilogue, min(first.n + lane(), p.n - 1), first.batch);
    own_.scale *= scale.times(gain);
  }

  // No copy into `shared` may be on its way.
  template <int kGroups>
  __device__ void store(const float (&sums)[kGroups][2][4], int rows, float* shared) const {
    float* parts = shared + warp() * teams() * kPart;
    float* own = parts + team() * kPart + 2 * lane_in_quad() * kSumsPitch + quad();
    Terms terms[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      terms[i] = {__shfl_sync(~0u, own_.scale, lane() % 8 * 4 + i),
                  __shfl_sync(~0u, own_.bias, lane() % 8 * 4 + i)};
    }
    const uintptr_t address = reinterpret_cast<uintptr_t>(output_at(p_, first_.batch, 0, 0));
    const bool aligned = (address | 2 * p_.out_row_stride | 2 * p_.n) % 8 == 0;
#pragma unroll 1
    for (int start = 0; start < rows; start += kSlice) {
      __syncthreads();
      // Registers have no index at run time, so each slice has its own stores.
#pragma unroll
      for (int slice = 0; slice < 8 * kGroups; slice += kSlice) {
        if (slice != start) continue;
#pragma unroll
        for (int i = 0; i < kSlice; ++i) {
          const int group = i / 8, w = i / 4 % 2, element = i % 4;
          own[(8 * group + element % 2) * kSumsPitch + 16 * w + element / 2 * 8] =
              sums[slice / 8 + group][w][element];
        }
      }
      __syncthreads();
      const int end = min(kSlice, rows - start), row = first_.m + start;
#pragma unroll 1
      for (int token = 4 * kBatch * team(); token < end; token += 4 * kBatch * teams()) {
        const float* from = parts + token * kSumsPitch;
        const int count = min(4 * kBatch, end - token);
        if (!aligned || !store_by_fours(from, row + token, count, terms)) {
          store_by_ones(from, row + token, count);
        }
      }
    }
  }

 private:
  // Fails, and stores nothing, if a sum has overflowed on its way.
  __device__ bool store_by_fours(const float* from, int row, int count,
                                 const Terms (&terms)[4]) const {
    const int token = lane() / 8, column = lane() % 8 * 4;
    from += token * kSumsPitch + column;
    float values[kBatch][4];
    const auto read = [&](int i) {
      return *reinterpret_cast<const float4*>(from + 4 * i * kSumsPitch);
    };
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float4 first = read(i);
      values[i][0] = first.x, values[i][1] = first.y, values[i][2] = first.z,
      values[i][3] = first.w;
    }
#pragma unroll(4 / kBatch)
    for (int part = 1; part < teams(); ++part) {
      from += kPart;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float4 more = read(i);
        values[i][0] += more.x, values[i][1] += more.y, values[i][2] += more.z,
            values[i][3] += more.w;
      }
    }
    const auto exists = [&](int i) { return token + 4 * i < count && first_.n + column < p_.n; };
    if constexpr (may_overflow(kFormat)) {
      bool finite = true;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        finite &= !exists(i) | isfinite(values[i][0] + values[i][1] + values[i][2] + values[i][3]);
      }
      if (!__all_sync(~0u, finite)) return false;
    }

    const float* row_scales = p_.epilogue.row_scales;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float scale = row_scales && exists(i) ? row_scales[row + token + 4 * i] : 1.0f;
#pragma unroll
      for (int j = 0; j < 4; ++j)
        values[i][j] = fmaf(values[i][j], terms[j].scale * scale, terms[j].bias);
    }
    uint32_t pairs[2 * kBatch];
    round_pairs<2 * kBatch>(p_, values[0], pairs);
    uint16_t* out = output_at(p_, first_.batch, row + token, first_.n + column);
#pragma unroll
    for (int i = 0; i < kBatch; ++i, out += 4 * p_.out_row_stride) {
      if (exists(i)) *reinterpret_cast<uint2*>(out) = {pairs[2 * i], pairs[2 * i + 1]};
    }
    return true;
  }

  // Gives the same bits for any alignment, and repairs what has overflowed.
  __device__ void store_by_ones(const float* from, int row, int count) const {
    const int column = first_.n + lane();
    if (column >= p_.n) return;
    const ColumnEpilogue finish(p_, own_);
#pragma unroll 1
    for (from += lane(); count > 0; --count, ++row, from += kSumsPitch) {
      float sum = *from;
#pragma unroll 1
      for (int part = 1; part < teams(); ++part) sum += from[part * kPart];
      uint16_t& out = *output_at(p_, first_.batch, row, column);
      out = finish(row, sum);
      if constexpr (may_overflow(kFormat)) {
        if (!isfinite(sum)) repair<kFormat>(p_, row, column, out, first_.batch);
      }
    }
  }

  const Problem& p_;
  TileIndex first_;
  Terms own_;  // of this lane's column
};

}  // namespace flashinfer::gemm::pipelined
