// Stores a tile by way of its sums in shared memory, where the parts of K are added up.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/ring.cuh"
#include "csrc/gemm/overflow.cuh"

namespace flashinfer::gemm::hopper {

// A tile's subtiles of 16 x 16 are numbered along the rows of the output, and dealt out among the
// blocks that split K. Every warp sends each of its subtiles to a slot among the partial sums of
// the block that owns it. There all warps add up the parts in K's order. A thread reads four
// columns of two rows, and half a warp the same rows of four subtiles, so that it stores whole
// lines.
//
// A subtile is the float4s of 32 lanes for its first 8 tokens, then those for the other 8.
template <Format kFormat, int kTokens>
class Reduction {
 public:
  __device__ Reduction(const Params& params, const BlockPosition& block, TileIndex first,
                       WarpPosition warp, uint32_t shared)
      : params_(params),
        block_(block),
        first_(first),
        warp_(warp),
        partials_(shared + params.partials_offset),
        arrived_(named_barrier(params, shared, kSumsArrived)) {}

  // Works out the addresses, so that little is left to do after the last step.
  __device__ __forceinline__ void prepare() {
    if constexpr (kTokens <= kMaxReductionTokens) {
      if (kTokens >= kMinTmaStoreTokens && params_.plan.stores_by_tma()) return;
      stays_in_block() ? address_subtiles<false>() : address_subtiles<true>();
      locate_batch(0);
    }
  }

  __device__ __forceinline__ void send(const float (&sums)[kTokens / 2]) {
    const Plan& plan = params_.plan;
    if (plan.partials_overlay_stages) sync_threads(kConsumersBarrier, 32 * kConsumerWarps);
    if (plan.syncs_cluster_to_reduce()) {
      arrive_in_cluster();
      wait_for_cluster();
    }
    if (may_be_low(kFormat, kTokens) && warp_.slice >= plan.strips()) return;
    stays_in_block() ? send_subtiles<false>(sums) : send_subtiles<true>(sums);
  }

  __device__ __forceinline__ void store() {
    const Problem& p = params_.problem;
    sync_threads(kConsumersBarrier, 32 * kConsumerWarps);
    if (params_.plan.split > 1) arrived_.wait(0);
#pragma unroll 1
    for (int done = 0;;) {
      float sums[8 * kBatch] = {};
#pragma unroll(kBatch < 3 ? 2 : 1)
      for (int part = 0; part < params_.plan.parts(); ++part) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) add(from_[i] + part * kSubtileBytes, sums + 8 * i);
      }
      uint32_t pairs[4 * kBatch];
      round_pairs<4 * kBatch>(p, sums, pairs);
#pragma unroll
      for (int i = 0; i < 2 * kBatch; ++i) {
        const int down = i % 2 * (kTransposed ? 8 : 1);
        store_global_if(down < rows_left_[i / 2], out_[i / 2] + down * p.out_row_stride,
                        pairs[2 * i], pairs[2 * i + 1]);
      }
      if constexpr (may_overflow(kFormat)) repair_batch(done, sums);
      done += kBatch * kConsumerWarps;
      if (kTokens <= 32 || done >= block_.subtiles(params_)) return;
      locate_batch(done);
    }
  }

 private:
  static constexpr bool kTransposed = transposes(kFormat, kTokens);
  static constexpr int kPerSlice = ceil_div(kTokens, 16);
  // A warp is slow to get through one chain of instructions, so it has several subtiles on the go.
  static constexpr int kBatch = kTokens <= 16 ? 1 : kTokens <= 64 ? 2 : kTokens % 96 ? 4 : 3;

  // This has shorter code of its own, where there are enough subtiles for that to pay.
  __device__ bool stays_in_block() const { return kTokens > 32 && params_.plan.split == 1; }

  template <bool kMayBeRemote>
  __device__ __forceinline__ void address_subtiles() {
    const Plan& plan = params_.plan;
    const int part = block_.part * plan.turns + warp_.turn;
#pragma unroll
    for (int i = 0; i < kPerSlice; ++i) {
      uint32_t slot =
          kTransposed ? warp_.slice * kPerSlice + i : (i << log2_slices()) + warp_.slice;
      const int owner = kMayBeRemote ? params_.subtiles_per_block.divide(slot) : 0;
      const bool remote = kMayBeRemote && owner != block_.part;
      // Subtiles past the width have no owner, and are never sent.
      const uint32_t rank = min(owner, plan.split - 1) * plan.pair + block_.side;
      const uint32_t to = partials_ + (slot * plan.parts() + part) * kSubtileBytes +
                          place(slot, threadIdx.x % 32, 0);
      to_[i] = remote ? in_block(to, rank) : to;
      remote_[i] = remote ? in_block(arrived_.address, rank) : 0;
      asm volatile("" : "+r"(to_[i]), "+r"(remote_[i]));
    }
  }

  // The four columns of two rows that a thread adds up in its `index`th subtile after `done` ones.
  struct Piece {
    int slot, row, column;
  };

  __device__ __forceinline__ Piece piece(int done, int index) const {
    const int rows = threadIdx.x % 128 / 16;
    const int slot = done + index * kConsumerWarps + threadIdx.x / 128 * 4 + threadIdx.x % 16 / 4;
    const uint32_t subtile = block_.part * params_.subtiles_per_block.value() + slot;
    const int down = kTransposed ? subtile / kPerSlice : subtile >> log2_slices();
    const int right = subtile - (kTransposed ? down * kPerSlice : down << log2_slices());
    return {slot, 16 * down + (kTransposed ? first_.n + rows : first_.m + 2 * rows),
            16 * right + (kTransposed ? first_.m : first_.n) + 4 * int(threadIdx.x % 4)};
  }

  // Repairs what this thread has just stored, if any of those sums is not finite.
  __device__ __forceinline__ void repair_batch(int done, const float* sums) const {
    static_assert(!kTransposed, "a piece's rows would be 8 apart");
    uint32_t rows = 0;
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i) {
      const float probe = sums[4 * i] * sums[4 * i + 1] + sums[4 * i + 2] * sums[4 * i + 3];
      rows |= (i % 2 < rows_left_[i / 2] && !isfinite(probe)) << i;
    }
#pragma unroll 1
    for (int i = 0; rarely(rows >> i / 4); ++i) {
      if (!(rows >> i / 4 & 1)) continue;
      const Piece at = piece(done, i / 8);
      const int row = at.row + i / 4 % 2, column = at.column + i % 4;
      repair<kFormat>(params_.problem, row, column,
                      *output_at(params_.problem, first_.batch, row, column), first_.batch);
    }
  }

  __device__ __forceinline__ void locate_batch(int done) {
    const Problem& p = params_.problem;
    const int quarter = threadIdx.x % 4, rows = threadIdx.x % 128 / 16;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto [slot, row, column] = piece(done, i);
      const bool exists = slot < block_.subtiles(params_) && column < (kTransposed ? p.m : p.n);
      const uint32_t within =
          kTransposed ? place(slot, 4 * rows + quarter % 2 * 2, quarter / 2)
                      : place(slot, quarter % 2 * 16 + rows % 4, rows / 4) + quarter / 2 * 8;
      from_[i] = partials_ + (exists ? slot * params_.plan.parts() * kSubtileBytes + within : 0);
      out_[i] = output_at(p, first_.batch, row, column);
      rows_left_[i] = exists ? (kTransposed ? p.n : p.m) - row : 0;
      asm volatile("" : "+r"(from_[i]), "+l"(out_[i]), "+r"(rows_left_[i]));
    }
  }

  template <bool kMayBeRemote>
  __device__ __forceinline__ void send_subtiles(const float (&sums)[kTokens / 2]) const {
#pragma unroll
    for (int i = 0; i < kPerSlice; ++i) {
      if (!is_in_tile<kFormat, kTokens>(params_.plan, 16 * i)) break;
      send_subtile(sums + 8 * i, to_[i], kMayBeRemote ? remote_[i] : 0);
    }
  }

  static __device__ __forceinline__ void send_subtile(const float* sums, uint32_t to,
                                                      uint32_t remote) {
    const float4 early = {sums[0], sums[1], sums[2], sums[3]};
    float4 late = {};
    if constexpr (kTokens > 8) late = {sums[4], sums[5], sums[6], sums[7]};
    if (remote) {
      send_floats(to, early, {remote});
      send_floats(to ^ place(0, 0, 1), late, {remote});
    } else {
      shared_at<float4>(to) = early;
      shared_at<float4>(to ^ place(0, 0, 1)) = late;
    }
  }

  __device__ int log2_slices() const { return 4 - params_.plan.turns; }

  // Where in a subtile a lane's sums for one half of the tokens lie. Readers meet no bank conflict.
  static __device__ constexpr uint32_t place(int slot, int lane, int half) {
    return half * 512 +
           16 * (kTransposed ? lane ^ (slot & 1) * 4 ^ half : lane ^ (lane >> 2 & 4) ^ (slot & 3));
  }

  // Adds a part to four columns of one row, and then of the other.
  static __device__ __forceinline__ void add(uint32_t from, float* sums) {
    if constexpr (kTransposed) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float4 part = shared_at<float4>(from ^ place(0, i, 0));
        sums[2 * i] += part.x;
        sums[2 * i + 1] += part.y;
        sums[4 + 2 * i] += part.z;
        sums[4 + 2 * i + 1] += part.w;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 part = shared_at<float2>(from ^ place(0, 4 * i, 0));
        sums[i] += part.x;
        sums[4 + i] += part.y;
      }
    }
  }

  const Params& params_;
  const BlockPosition& block_;
  TileIndex first_;
  WarpPosition warp_;
  uint32_t partials_;
  Barrier arrived_;
  uint32_t to_[kPerSlice], remote_[kPerSlice];  // a slot, and its block's barrier if not this block
  uint32_t from_[kBatch];
  uint16_t* out_[kBatch];
  int rows_left_[kBatch];  // in the output, from this thread's first on
};

}  // namespace flashinfer::gemm::hopper
