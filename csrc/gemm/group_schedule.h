// The schedule of a grouped GEMM, whose groups of rows only the GPU knows. Each group's rows are
// cut into strips of at most a tile's height, and a tile is one strip by some of the weights.
#pragma once

#include <algorithm>
#include <cstdint>

#include "csrc/common/lanes.h"
#include "csrc/gemm/scheduler.h"

namespace flashinfer::gemm {

// From `begin` up to `end`.
struct Rows {
  FLASHINFER_HOST_DEVICE int count() const { return end - begin; }

  int begin, end;
};

// A group's rows. Offsets past the M rows are cut off, and offsets that fall make an empty group.
FLASHINFER_HOST_DEVICE Rows rows_of_group(const int32_t* offsets, int group, int m) {
  const int begin = std::min(std::max(offsets[group], 0), m);
  return {begin, std::min(std::max(offsets[group + 1], begin), m)};
}

// The last group that starts at or before a row.
FLASHINFER_HOST_DEVICE int group_of_row(const int32_t* offsets, int groups, int row) {
  int first = 0;
  while (groups > 1) {
    const int half = groups / 2;
    if (offsets[first + half] <= row) first += half;
    groups -= half;
  }
  return first;
}

// The most strips that rising offsets can make. If offsets fall and so make more, the rest of the
// strips are left out.
constexpr int64_t most_strips(int64_t m, int64_t groups, int64_t height) {
  const int64_t filled = std::min(m, groups);
  return filled + (m - filled) / height;
}

FLASHINFER_HOST_DEVICE uint32_t strips_in(Rows rows, Divisor height) {
  return height.quotient(rows.count() + height.value() - 1);
}

// Items are dealt out to 32 lanes in order. One of them has the item that was asked for.
struct Holder {
  int lane;         // 32 if there are too few items
  uint32_t before;  // the items of the lanes before it
};

// On the GPU, a whole warp calls this together.
template <class ItemsOfLane>
FLASHINFER_HOST_DEVICE Holder find_holder(uint32_t item, ItemsOfLane items_of_lane) {
#ifdef __CUDA_ARCH__
  const uint32_t mine = items_of_lane(threadIdx.x % 32), sum = sum_up_to_lane(mine);
  const int holder = __clz(__brev(__ballot_sync(~0u, sum > item)));
  return {holder, __shfl_sync(~0u, sum - mine, holder)};
#else
  Holder holder = {0, 0};
  for (; holder.lane < 32 && holder.before + items_of_lane(holder.lane) <= item; ++holder.lane) {
    holder.before += items_of_lane(holder.lane);
  }
  return holder;
#endif
}

// Strip `index` of the `count` that a group has.
struct Strip {
  FLASHINFER_HOST_DEVICE bool exists() const { return index < count; }

  int group;
  Rows rows;  // of the group
  uint32_t index, count;
};

// Finds a strip by its number among those of all groups. The lanes each count the strips of a run
// of groups, and then divide the right run again, so 1024 groups take two rounds.
FLASHINFER_HOST_DEVICE Strip find_strip(const int32_t* offsets, int groups, int m, Divisor height,
                                        uint32_t number) {
  const auto strips_of = [&](int group) {
    return strips_in(rows_of_group(offsets, group, m), height);
  };
  int first = 0;
  while (groups > 1) {
    const int run = ceil_div(groups, 32);
    const Holder holder = find_holder(number, [&](int lane) {
      uint32_t strips = 0;
      // The loads of four groups are in flight together.
      for (int done = 0; done < run; done += 4) {
        for (int i = 0; i < 4; ++i) {
          const int group = lane * run + done + i;
          const uint32_t found = strips_of(first + std::min(group, groups - 1));
          if (done + i < run && group < groups) strips += found;
        }
      }
      return strips;
    });
    if (holder.lane == 32) return {};
    number -= holder.before;
    first += holder.lane * run;
    groups = std::min(run, groups - holder.lane * run);
  }
  return {first, rows_of_group(offsets, first, m), number, strips_of(first)};
}

// A band of strips is at most this tall. Those of one group share their weights in L2.
constexpr int kTallestBand = 8;

// `first.batch` is the group. The tile may read rows up to M, but stores only those of `rows`.
struct GroupJob : Job {
  FLASHINFER_HOST_DEVICE bool exists() const { return first.m < rows.end; }

  Rows rows;  // of the group
};

// Gives each block of a grid one tile. The grid has room for any offsets, and the blocks at its end
// find that their jobs do not exist.
class GroupSchedule {
 public:
  GroupSchedule() = default;

  static constexpr int64_t blocks_for(int m, int n, int groups, int tile_m, int tile_n) {
    return most_strips(m, groups, tile_m) * ceil_div(int64_t{n}, tile_n);
  }

  // `blocks_for` these, and m + tile_m, must be below 2^31.
  GroupSchedule(const int32_t* offsets, int m, int n, int groups, int tile_m, int tile_n, int steps)
      : order_(most_strips(m, groups, tile_m), ceil_div(int64_t{n}, tile_n), 1,
               std::clamp(m / groups / tile_m, 1, kTallestBand)),
        offsets_(offsets),
        m_(m),
        groups_(groups),
        tile_m_(tile_m),
        tile_n_(tile_n),
        steps_(steps) {}

  uint32_t blocks() const { return order_.count(); }

  // Reads the offsets, so it comes after the PDL wait. A whole warp calls it, with its lanes along
  // threadIdx.x, and all of them get the job.
  FLASHINFER_HOST_DEVICE GroupJob job(uint32_t block) const {
    const TileIndex index = order_[block];
    const Strip strip = find_strip(offsets_, groups_, m_, tile_m_, index.m);
    const int m = strip.exists() ? strip.rows.begin + strip.index * tile_m_.value() : m_;
    return {{{strip.group, m, index.n * tile_n_}, 0, steps_, block}, strip.rows};
  }

 private:
  TileOrder order_;
  const int32_t* offsets_;
  int m_, groups_;
  Divisor tile_m_;
  int tile_n_, steps_;
};

}  // namespace flashinfer::gemm
