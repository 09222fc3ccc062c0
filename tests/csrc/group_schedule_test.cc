// The group schedule does each tile of each group once, and bad offsets keep it within the
// operands.
#include "csrc/gemm/group_schedule.h"

#include <random>
#include <vector>

#include "csrc/gemm/hopper/grouped/schedule.h"
#include "tests/csrc/expect.h"

namespace flashinfer::gemm {
namespace {

using hopper::grouped::EvenSchedule;
using hopper::grouped::GroupTile;

std::mt19937 generator(7);

int between(int low, int high) { return std::uniform_int_distribution<int>(low, high)(generator); }

struct Case {
  int m, n, tile_m, tile_n;
  std::vector<int32_t> offsets;

  int groups() const { return offsets.size() - 1; }
  GroupSchedule schedule() const { return {offsets.data(), m, n, groups(), tile_m, tile_n, 3}; }
};

// Rows may be left over at both ends. Few distinct offsets make most groups empty.
Case random_case(int groups) {
  Case c = {between(1, 1 << between(0, 11)), between(1, 300), 8 * between(1, 32), 128};
  std::vector<int> cuts(between(1, 2 * groups));
  for (int& cut : cuts) cut = between(0, c.m);
  for (int i = 0; i <= groups; ++i) c.offsets.push_back(cuts[between(0, cuts.size() - 1)]);
  std::sort(c.offsets.begin(), c.offsets.end());
  return c;
}

// Returns how often each row meets each tile of weights.
std::vector<int> visits_of_even_schedule(const Case& c) {
  const EvenSchedule schedule(c.m, c.n, c.groups(), c.tile_m, c.tile_n);
  std::vector<uint32_t> starts(c.offsets.size());
  const uint32_t count = schedule.number_strips(c.offsets.data(), starts.data()),
                 across = ceil_div(c.n, c.tile_n);
  EXPECT(count <= GroupSchedule::blocks_for(c.m, c.n, c.groups(), c.tile_m, c.tile_n));
  std::vector<int> visits(c.m * across);
  for (uint32_t number = 0; number < count; ++number) {
    // The kernel's tickets rely on every one of these tiles existing.
    const GroupTile tile = schedule.tile(c.offsets.data(), starts.data(), number);
    EXPECT(tile.exists() && tile.rows <= c.tile_m && 0 <= tile.n && tile.n < c.n);
    EXPECT(0 <= tile.group && tile.group < c.groups() && 0 <= tile.row &&
           tile.row + tile.rows <= c.m);
    EXPECT(c.offsets[tile.group] <= tile.row && tile.row + tile.rows <= c.offsets[tile.group + 1]);
    for (int row = tile.row; row < tile.row + tile.rows; ++row)
      ++visits[row * across + tile.n / c.tile_n];
  }

  return visits;
}

void expect_each_tile_once(const Case& c) {
  const int across = ceil_div(c.n, c.tile_n);
  std::vector<int> visits(c.m * across);
  const GroupSchedule schedule = c.schedule();
  EXPECT(schedule.blocks() == GroupSchedule::blocks_for(c.m, c.n, c.groups(), c.tile_m, c.tile_n));
  for (uint32_t block = 0; block < schedule.blocks(); ++block) {
    const GroupJob job = schedule.job(block);
    if (!job.exists()) continue;
    EXPECT(job.rows.begin == c.offsets.at(job.first.batch));
    EXPECT(job.rows.end == c.offsets.at(job.first.batch + 1));
    EXPECT(job.first_step == 0 && job.end_step == 3 && job.is_last());
    for (int row = job.first.m; row < std::min(job.first.m + c.tile_m, job.rows.end); ++row) {
      ++visits.at(row * across + job.first.n / c.tile_n);
    }
  }
  for (int i = 0; i < c.m * across; ++i) {
    const int row = i / across;
    EXPECT(visits[i] == (row >= c.offsets.front() && row < c.offsets.back()));
    const int group = group_of_row(c.offsets.data(), c.groups(), row);
    EXPECT(!visits[i] || (c.offsets[group] <= row && row < c.offsets[group + 1]));
  }
  if (c.groups() <= EvenSchedule::kMostGroups) EXPECT(visits_of_even_schedule(c) == visits);
}

void expect_within_operands(const Case& c) {
  const GroupSchedule schedule = c.schedule();
  for (uint32_t block = 0; block < schedule.blocks(); ++block) {
    const GroupJob job = schedule.job(block);
    if (!job.exists()) continue;
    EXPECT(0 <= job.first.batch && job.first.batch < c.groups());
    EXPECT(0 <= job.rows.begin && job.rows.begin <= job.first.m && job.rows.end <= c.m);
    EXPECT(0 <= job.first.n && job.first.n < c.n);
  }
}

void test_random_groups() {
  for (const int groups : {1, 2, 8, 31, 32, 33, 128, 129, 512, 1024, 1025, 1500}) {
    for (int i = 0; i < 12; ++i) {
      test_context = std::to_string(groups) + " groups, case " + std::to_string(i);
      Case c = random_case(groups);
      expect_each_tile_once(c);
      for (int faults = between(1, groups); faults > 0; --faults) {
        const int bad[] = {-1, INT32_MIN, INT32_MAX, c.m + 1, between(0, c.m)};
        c.offsets[between(0, groups)] = bad[between(0, 4)];
      }
      expect_within_operands(c);
      if (groups <= EvenSchedule::kMostGroups) visits_of_even_schedule(c);
    }
  }
}

void test_even_strips() {
  const int32_t offsets[] = {0, 260};
  const EvenSchedule schedule(260, 256, 1, 160, 256);
  uint32_t starts[2];
  EXPECT(schedule.number_strips(offsets, starts) == 2);
  EXPECT(schedule.tile(offsets, starts, 0).rows == 144);
  EXPECT(schedule.tile(offsets, starts, 1).rows == 116);
}

// One row more than whole strips, in every group, fills the grid.
void test_fullest_grid() {
  Case c = {0, 1, 16, 128, {0}};
  for (int group = 0; group < 40; ++group) c.offsets.push_back(c.m += group % 3 * 16 + 1);
  expect_each_tile_once(c);
  for (uint32_t block = 0; block < c.schedule().blocks(); ++block) {
    EXPECT(c.schedule().job(block).exists());
  }
}

}  // namespace
}  // namespace flashinfer::gemm

int main() {
  flashinfer::gemm::test_random_groups();
  flashinfer::gemm::test_fullest_grid();
  flashinfer::gemm::test_even_strips();
}
