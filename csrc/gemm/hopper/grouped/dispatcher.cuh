// Finds a block's tiles and writes their orders. All of this is for the first loader warp.
#pragma once

#include "csrc/gemm/hopper/grouped/copy.cuh"
#include "csrc/gemm/hopper/grouped/rings.cuh"

namespace flashinfer::gemm::hopper::grouped {

// Copies the offsets to shared memory, past L1, and tells whether the old copy had the same.
template <bool kCompares>
__device__ __forceinline__ bool copy_offsets(const Problem& p, int32_t* copy) {
  constexpr int kInFlight = 9;  // enough for 256 groups
  bool same = kCompares;
#pragma unroll 1
  for (int first = threadIdx.x % 32; first <= p.batch; first += 32 * kInFlight) {
    int32_t offsets[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];"
                   : "=r"(offsets[i])
                   : "l"(p.groups.offsets + min(first + 32 * i, p.batch))
                   : "memory");
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + 32 * i > p.batch) break;
      if (kCompares) same &= copy[first + 32 * i] == offsets[i];
      copy[first + 32 * i] = offsets[i];
    }
  }
  __syncwarp();
  return __all_sync(~0u, same);
}

// Numbers from 0 up, each for whichever block asks first. They count from a value that other data
// is unlikely to be near, and whoever draws the last clears the counter. So the first to come can
// tell that it has to start the count, and the workspace needs no preparing.
class Tickets {
 public:
  __device__ Tickets(unsigned long long* counter, uint32_t count)
      : counter_(counter), count_(count) {}

  // Does not wait for the answer, but for the first time.
  __device__ __forceinline__ void draw(bool first_time) {
    if (threadIdx.x % 32) return;
    if (first_time) {
      const unsigned long long found = *static_cast<volatile unsigned long long*>(counter_);
      if (found - kStart >= count_) atomicCAS(counter_, found, kStart);
    }
    drawn_ = atomicAdd(counter_, 1);
  }

  __device__ __forceinline__ uint32_t read() const {
    if (threadIdx.x % 32 == 0 && drawn_ + 1 == count_) atomicExch(counter_, 0);
    return __shfl_sync(~0u, drawn_, 0);
  }

 private:
  static constexpr unsigned long long kStart = 0xB5C7'9E35'0000'0000;

  unsigned long long* counter_;
  uint32_t count_, drawn_ = 0;
};

// Small blocks take tiles in turn, since memory sets their pace.
class TilesInTurn {
 public:
  // Comes before the PDL wait. What it reads may yet change, so the tile is only a guess.
  __device__ TilesInTurn(const Params& params, uint32_t shared)
      : params_(params), offsets_(&shared_at<int32_t>(shared + params.shared.offsets)) {
    if (params.plan.prefetch == 0) return;
    if (!by_choice()) copy_offsets<false>(params.problem, offsets_);
    guess_ = find();
    if (threadIdx.x % 32 == 0) shared_at<GroupTile>(shared + params.shared.guess) = guess_;
  }

  __device__ __forceinline__ GroupTile first() {
    if (by_choice()) return find();
    const bool same = copy_offsets<true>(params_.problem, offsets_);
    return same && params_.plan.prefetch > 0 ? guess_ : find();
  }

  __device__ void look_ahead() {}

  // Choices and parts of K have a cluster for every tile.
  __device__ __forceinline__ GroupTile next() {
    if (by_choice() || params_.plan.split > 1) return {};
    number_ += gridDim.x;
    return params_.schedule.tile(offsets_, number_);
  }

 private:
  __device__ bool by_choice() const { return params_.fusion.choices.ids; }

  __device__ __forceinline__ GroupTile find() const {
    if (!by_choice()) return params_.schedule.tile(offsets_, number_);
    GroupTile tile = params_.schedule.tile_of_one_row(number_);
    tile.group = params_.fusion.choices.expert(tile.row);
    return tile.group == moe::kNoExpert ? GroupTile{} : tile;
  }

  const Params& params_;
  int32_t* offsets_;
  uint32_t number_ = cluster_index();
  GroupTile guess_;
};

// Large blocks' tiles differ too much in width for that. Each draws a ticket for its next.
class TilesByTicket {
 public:
  __device__ TilesByTicket(const Params& params, uint32_t shared)
      : params_(params), offsets_(&shared_at<int32_t>(shared + params.shared.offsets)) {}

  __device__ __forceinline__ GroupTile first() {
    copy_offsets<false>(params_.problem, offsets_);
    count_ = params_.schedule.count(offsets_);
    tickets_ = Tickets(params_.counter, count_);
    return find();
  }

  // Comes once in each tile, a little before `next`.
  __device__ __forceinline__ void look_ahead() {
    if (count_ > gridDim.x) tickets_.draw(number_ < gridDim.x);
  }

  __device__ __forceinline__ GroupTile next() {
    number_ = gridDim.x + tickets_.read();
    return find();
  }

 private:
  __device__ __forceinline__ GroupTile find() const {
    return number_ < count_ ? params_.schedule.tile(offsets_, number_) : GroupTile{};
  }

  const Params& params_;
  int32_t* offsets_;
  uint32_t number_ = blockIdx.x, count_;
  Tickets tickets_{nullptr, 0};
};

// Fills in which rows of A a tile takes, and starts the copies of its epilogue's terms.
template <Format kFormat, Block kBlock>
__device__ __forceinline__ void write_order(const Params& params, const GroupTile& tile,
                                            Order<kBlock>& order) {
  constexpr int kHalf = half_weights(kBlock), kPerLane = Order<kBlock>::kTokens / 32;
  const Problem& p = params.problem;
  const Epilogue& e = p.epilogue;
  const int lane = threadIdx.x % 32;
  int tokens[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    tokens[i] = tile.row + min(lane + 32 * i, tile.rows - 1);
    if (params.token_rows) tokens[i] = params.token_rows[tokens[i]];
  }

  const auto copy_columns = [&](auto* to, const void* from, int64_t stride) {
    constexpr int kAtOnce = 16 / sizeof(*to);
    if (!from) return;
#pragma unroll
    for (int first = 0; first < 2 * kHalf; first += 32 * kAtOnce) {
      const int i = first + lane * kAtOnce,
                column = first_weight(params, tile, i / kHalf) + i % kHalf;
      if (i < 2 * kHalf && column < p.n) {
        copy_16(shared_address(to + i),
                static_cast<const uint8_t*>(from) + (tile.group * stride + column) * sizeof(*to));
      }
    }
  };
  copy_columns(order.column_scales, e.column_scales, e.column_scale_stride);
  copy_columns(order.bias, e.bias, e.bias_stride);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (lane == 0 && e.tensor_scales[i]) {
      copy_float(shared_address(order.tensor_scales + i),
                 e.tensor_scales[i] + tile.group * e.tensor_scale_strides[i]);
    }
  }

#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int index = lane + 32 * i;
    if (params.token_rows) tokens[i] = min(max(tokens[i], 0), p.groups.a_row_count - 1);
    if (kBlock == Block::kSmall && params.fusion.gathers)
      tokens[i] = params.fusion.choices.top_k.quotient(tokens[i]);
    order.tokens[index] = tokens[i];
    if (takes_row_scales(kFormat) && params.row_scales && index < tile.rows) {
      copy_float(shared_address(order.row_scales + index),
                 params.row_scales + (params.fusion.token_scales ? tokens[i] : tile.row + index));
    }
  }
}

}  // namespace flashinfer::gemm::hopper::grouped
