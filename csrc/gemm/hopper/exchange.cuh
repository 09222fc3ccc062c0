// Stores a tile by way of its sums in shared memory, where the parts of K are added up.
#pragma once

#include <cstdint>

#include "csrc/gemm/hopper/pipeline.cuh"
#include "csrc/gemm/output.cuh"

namespace flashinfer::gemm::hopper {

// A tile's squares are numbered along the rows of the output, and dealt out among the blocks that
// split K. Every warp sends each of its squares to a slot in the inbox of the block that owns it.
// There all warps add up the parts in K's order. A thread reads four columns of two rows, and half
// a warp the same rows of four squares, so that it stores whole lines.
//
// A square is the float4s of 32 lanes for its first 8 tokens, then those for the other 8.
template <int kTokens, bool kTransposed>
class Exchange {
 public:
  __device__ Exchange(const Params& params, const Share& share, Seat seat, uint32_t shared)
      : params_(params),
        share_(share),
        seat_(seat),
        inbox_(shared + params.inbox_offset),
        arrived_(named_barrier(params, shared, kSumsArrived)) {
    if constexpr (kPreparesEarly) prepare();
  }

  __device__ __forceinline__ void send(const float (&sums)[kTokens / 2]) {
    const Plan& plan = params_.plan;
    if (plan.inbox_overlays_stages) sync_threads(kBarrierId, 32 * kConsumerWarps);
    if (plan.syncs_cluster_to_exchange()) arrive_in_cluster();
    if constexpr (!kPreparesEarly) prepare();
    if (plan.syncs_cluster_to_exchange()) wait_for_cluster();
    if (kTokens > 32 && plan.split == 1) {
#pragma unroll
      for (int i = 0; i < kPerSlice; ++i) send_square(sums + 8 * i, to_[i], 0);
    } else {
#pragma unroll
      for (int i = 0; i < kPerSlice; ++i) send_square(sums + 8 * i, to_[i], remote_[i]);
    }
  }

  __device__ __forceinline__ void store() {
    const Problem& p = params_.problem;
    sync_threads(kBarrierId, 32 * kConsumerWarps);
    if (params_.plan.split > 1) arrived_.wait(0);
#pragma unroll 1
    for (int done = 0;;) {
      float sums[kBatch][2][4] = {};
#pragma unroll(kBatch < 3 ? 2 : 1)
      for (int part = 0; part < params_.plan.parts(); ++part) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) add(from_[i] + part * kSquareBytes, sums[i]);
      }
#pragma unroll
      for (int i = 0; i < 2 * kBatch; ++i) {
        const float* four = sums[i / 2][i % 2];
        const int down = i % 2 * (kTransposed ? 8 : 1);
        store_global_if(down < rows_left_[i / 2], out_[i / 2] + down * p.out_row_stride,
                        round_pair(p, four[0], four[1]), round_pair(p, four[2], four[3]));
      }
      done += kBatch * kConsumerWarps;
      if (kTokens <= 32 || done >= share_.squares(params_)) return;
      locate_batch(done);
    }
  }

 private:
  static constexpr int kPerSlice = kTokens / 16;
  // A warp is slow to get through one chain of instructions, so it has several squares on the go.
  static constexpr int kBatch = kTokens == 16 ? 1 : kTokens <= 64 ? 2 : kTokens % 96 ? 4 : 3;
  // With registers to spare, addresses are worked out while the first stage is still on its way.
  static constexpr bool kPreparesEarly = kTokens <= 128;
  static constexpr int kBarrierId = 3;

  __device__ __forceinline__ void prepare() {
    const Plan& plan = params_.plan;
    const int part = share_.part * plan.turns + seat_.turn;
#pragma unroll
    for (int i = 0; i < kPerSlice; ++i) {
      uint32_t slot =
          kTransposed ? seat_.slice * kPerSlice + i : (i << log2_slices()) + seat_.slice;
      const int owner = params_.squares_per_block.divide(slot);
      const uint32_t rank = owner * plan.pair + share_.side;
      const uint32_t to =
          inbox_ + (slot * plan.parts() + part) * kSquareBytes + place(slot, threadIdx.x % 32, 0);
      to_[i] = owner == share_.part ? to : in_block(to, rank);
      remote_[i] = owner == share_.part ? 0 : in_block(arrived_.address, rank);
      asm volatile("" : "+r"(to_[i]), "+r"(remote_[i]));
    }
    locate_batch(0);
  }

  __device__ __forceinline__ void locate_batch(int done) {
    const Problem& p = params_.problem;
    const TileIndex first = share_.first;
    const int quarter = threadIdx.x % 4, rows = threadIdx.x % 128 / 16;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int slot = done + i * kConsumerWarps + threadIdx.x / 128 * 4 + threadIdx.x % 16 / 4;
      const uint32_t square = share_.part * params_.squares_per_block.value() + slot;
      const int down = kTransposed ? square / kPerSlice : square >> log2_slices();
      const int right = square - (kTransposed ? down * kPerSlice : down << log2_slices());
      const int row = 16 * down + (kTransposed ? first.n + rows : first.m + 2 * rows);
      const int column = 16 * right + (kTransposed ? first.m : first.n) + 4 * quarter;
      const bool exists = slot < share_.squares(params_) && column < (kTransposed ? p.m : p.n);
      const uint32_t within =
          kTransposed ? place(slot, 4 * rows + quarter % 2 * 2, quarter / 2)
                      : place(slot, quarter % 2 * 16 + rows % 4, rows / 4) + quarter / 2 * 8;
      from_[i] = inbox_ + (exists ? slot * params_.plan.parts() * kSquareBytes + within : 0);
      out_[i] = output_at(p, first.batch, row, column);
      rows_left_[i] = exists ? (kTransposed ? p.n : p.m) - row : 0;
      asm volatile("" : "+r"(from_[i]), "+l"(out_[i]), "+r"(rows_left_[i]));
    }
  }

  static __device__ __forceinline__ void send_square(const float* sums, uint32_t to,
                                                     uint32_t remote) {
    const float4 early = {sums[0], sums[1], sums[2], sums[3]};
    const float4 late = {sums[4], sums[5], sums[6], sums[7]};
    if (remote) {
      send_floats(to, early, {remote});
      send_floats(to ^ place(0, 0, 1), late, {remote});
    } else {
      shared_at<float4>(to) = early;
      shared_at<float4>(to ^ place(0, 0, 1)) = late;
    }
  }

  __device__ int log2_slices() const { return 4 - params_.plan.turns; }

  // Where in a square a lane's sums for one half of the tokens lie. Readers meet no bank conflict.
  static __device__ constexpr uint32_t place(int slot, int lane, int half) {
    return half * 512 +
           16 * (kTransposed ? lane ^ (slot & 1) * 4 ^ half : lane ^ (lane >> 2 & 4) ^ (slot & 3));
  }

  static __device__ __forceinline__ void add(uint32_t from, float (&sums)[2][4]) {
    if constexpr (kTransposed) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float4 part = shared_at<float4>(from ^ place(0, i, 0));
        sums[0][2 * i] += part.x;
        sums[0][2 * i + 1] += part.y;
        sums[1][2 * i] += part.z;
        sums[1][2 * i + 1] += part.w;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 part = shared_at<float2>(from ^ place(0, 4 * i, 0));
        sums[0][i] += part.x;
        sums[1][i] += part.y;
      }
    }
  }

  const Params& params_;
  const Share& share_;
  Seat seat_;
  uint32_t inbox_;
  Barrier arrived_;
  uint32_t to_[kPerSlice], remote_[kPerSlice];  // a slot, and its block's barrier if not this block
  uint32_t from_[kBatch];
  uint16_t* out_[kBatch];
  int rows_left_[kBatch];  // in the output, from this thread's first on
};

}  // namespace flashinfer::gemm::hopper
