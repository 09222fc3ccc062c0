// The scheduler layer: which part of the output a block works on next. Kernels see only a `Job` and
// the two functions of `Schedule` that give one, and know nothing of how jobs are numbered.
#pragma once

#include <algorithm>
#include <cstdint>

#include "csrc/common/arithmetic.h"

namespace flashinfer::gemm {

struct TileIndex {
  int batch;
  int m;
  int n;
};

// Walks down bands of a few tile rows, so that the tiles in flight at one time form a near-square
// and share their operands in L2. There have to be fewer than 2^31 of them.
class TileOrder {
 public:
  TileOrder() = default;

  TileOrder(uint32_t m_tiles, uint32_t n_tiles, uint32_t batches, uint32_t band)
      : count_(m_tiles * n_tiles * batches),
        per_batch_(m_tiles * n_tiles),
        height_(std::min(band, m_tiles)),
        per_band_(height_.value() * n_tiles),
        last_height_(std::max(m_tiles % height_.value(), 1u)),
        whole_bands_(m_tiles / height_.value()) {}

  FLASHINFER_HOST_DEVICE uint32_t count() const { return count_; }

  FLASHINFER_HOST_DEVICE TileIndex operator[](uint32_t index) const {
    const uint32_t batch = per_batch_.divide(index), band = per_band_.divide(index);
    const Divisor height = band < whole_bands_ ? height_ : last_height_;
    const uint32_t n = height.divide(index);
    return {static_cast<int>(batch), static_cast<int>(band * height_.value() + index),
            static_cast<int>(n)};
  }

 private:
  uint32_t count_ = 0;
  Divisor per_batch_, height_, per_band_, last_height_;
  uint32_t whole_bands_ = 0;
};

// The last round of tiles seldom has work for every SM. Its tiles then give up the last steps of K,
// their tails, to the spare clusters. What is left of such a tile is its head.
struct Tails {
  int tiles = 0;
  int per_tile = 0;
  int clusters = 0;  // that share them out
  int steps = 0;     // in each

  FLASHINFER_HOST_DEVICE constexpr int count() const { return tiles * per_tile; }
};

// How a kernel cuts up a problem. A cluster is pair * split blocks, and may be just one.
struct Partition {
  int tile_m;
  int tile_n;
  int steps;      // along K
  int clusters;   // in the grid
  int pair = 1;   // tiles side by side along N that a cluster takes at once
  int split = 1;  // blocks of a cluster that share out K
  Tails tails = {};
  // A tile that would start after these starts at them, and repeats part of its neighbour's work.
  int last_m = INT32_MAX;
  int last_n = INT32_MAX;
};

// Which block of its cluster asks for a job.
struct ClusterMember {
  int side = 0;  // within the pair
  int part = 0;  // of K
};

constexpr uint32_t kNoJob = UINT32_MAX;

// Some steps along K of one tile.
struct Job {
  FLASHINFER_HOST_DEVICE bool is_last() const { return next == kNoJob; }

  TileIndex first;  // the batch, token and weight at which the tile starts
  int first_step, end_step;
  uint32_t number;
  uint32_t next = kNoJob;  // of the same block
};

// The schedule of one dense GEMM. Jobs are numbered: whole tiles, then tails, then heads. Clusters
// take whole tiles in turn. In the last round the first few have all the tails, and the others a
// head each. So a block only ever waits for blocks that come before it in the grid and that wait
// for none.
class Schedule {
 public:
  Schedule() = default;

  // `order` counts a pair as one tile.
  Schedule(const TileOrder& order, const Partition& partition)
      : order_(order),
        cut_(partition),
        steps_per_part_(cut_.steps / cut_.split),
        longer_parts_(cut_.steps % cut_.split),
        first_tail_(order.count() - cut_.tails.tiles),
        first_head_(first_tail_ + cut_.tails.count()),
        jobs_(first_head_ + cut_.tails.tiles),
        tiles_with_tails_(std::max(cut_.tails.tiles, 1)) {}

  // Without kManyJobs the code is shorter, and needs a cluster for each tile and no tails.
  template <bool kManyJobs>
  FLASHINFER_HOST_DEVICE Job first_job(uint32_t cluster, ClusterMember member = {}) const {
    return kManyJobs ? job_of(number_at(cluster), member) : whole_tile(cluster, member);
  }

  FLASHINFER_HOST_DEVICE Job next_job(const Job& job, ClusterMember member) const {
    return job_of(job.next, member);
  }

  FLASHINFER_HOST_DEVICE bool is_whole(const Job& job) const { return job.number < first_tail_; }
  FLASHINFER_HOST_DEVICE bool is_tail(const Job& job) const {
    return !is_whole(job) && job.number < first_head_;
  }

  // Head h owns the tails h, h + Tails::tiles, and so on.
  FLASHINFER_HOST_DEVICE uint32_t tail_index(const Job& tail) const {
    return tail.number - first_tail_;
  }
  FLASHINFER_HOST_DEVICE uint32_t head_index(const Job& head) const {
    return head.number - first_head_;
  }

 private:
  // The job of a place in the rounds: cluster c has the places c, c + clusters, and so on.
  FLASHINFER_HOST_DEVICE uint32_t number_at(uint32_t place) const {
    const uint32_t after_tails = first_tail_ + cut_.tails.clusters;
    return place < after_tails ? place : place - after_tails + first_head_;
  }

  FLASHINFER_HOST_DEVICE Job whole_tile(uint32_t tile, ClusterMember member) const {
    const TileIndex index = order_[tile];
    const int m = index.m * cut_.tile_m, n = (index.n * cut_.pair + member.side) * cut_.tile_n;
    const int first_step = member.part * steps_per_part_ + std::min(member.part, longer_parts_);
    return {{index.batch, std::min(m, cut_.last_m), std::min(n, cut_.last_n)},
            first_step,
            first_step + steps_per_part_ + (member.part < longer_parts_),
            tile};
  }

  FLASHINFER_HOST_DEVICE Job job_of(uint32_t number, ClusterMember member) const {
    const Tails& tails = cut_.tails;
    // A tile's first tail is at its end, and its head is what all of them leave.
    uint32_t tile = number, given_up = 0, next = number_at(number + cut_.clusters);
    if (__builtin_expect(number >= first_tail_, false)) {
      tile -= first_tail_;
      given_up = tiles_with_tails_.divide(tile) * tails.steps;
      tile += first_tail_;
      next = number + tails.clusters < first_head_ ? number + tails.clusters : kNoJob;
    }
    Job job = whole_tile(tile, member);
    job.number = number;
    job.next = next < jobs_ ? next : kNoJob;
    job.end_step -= given_up;
    if (is_tail(job)) job.first_step = job.end_step - tails.steps;
    return job;
  }

  TileOrder order_;
  Partition cut_;
  int steps_per_part_, longer_parts_;  // the first `longer_parts_` have one step more
  uint32_t first_tail_, first_head_, jobs_;
  Divisor tiles_with_tails_;
};

}  // namespace flashinfer::gemm
