#include "csrc/common/launch.cuh"
#include "csrc/common/scale_layout.h"
#include "csrc/quantize/interleave.h"

namespace flashinfer::quantize {
namespace {

// A thread block takes this many tiles of 128 x 4, so that it reads whole sectors of each row.
constexpr uint32_t kTiles = 8;

// The four scales that each of four rows, 32 apart, has in one tile. They are neighbours there.
template <typename Quad>
struct alignas(16) Line {
  Quad quads[4];
};

// A thread writes one `Line`. `Quad` is the integer that holds four elements.
template <typename Element, typename Quad>
__global__ void __launch_bounds__(32 * kTiles)
    interleave_scales(const Interleaving problem, uint32_t row_tiles, uint32_t blocks_per_row) {
  const uint32_t strip = blockIdx.x / blocks_per_row;
  const uint32_t col = (blockIdx.x % blocks_per_row * kTiles + threadIdx.x % kTiles) * 4;
  const uint32_t matrix = strip / row_tiles, target = threadIdx.x / kTiles;
  const uint32_t group = problem.shuffle_group, place = target & (group - 1);
  const uint32_t first_row =
      strip % row_tiles * 128 + target - place + place % 8 * (group / 8) + place / 8;
  const auto* linear = static_cast<const Element*>(problem.linear);
  const bool aligned =
      problem.cols % 4 == 0 && reinterpret_cast<uintptr_t>(linear) % sizeof(Quad) == 0;
  pdl_wait();
  if (col >= problem.cols) return;

  Line<Quad> line = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t row = first_row + 32 * i;
    if (row >= problem.rows) continue;
    const Element* source = linear + ((matrix * problem.rows + row) * problem.cols + col);
    if (aligned) {
      line.quads[i] = *reinterpret_cast<const Quad*>(source);
    } else {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (col + j < problem.cols) line.quads[i] |= Quad{source[j]} << 8 * sizeof(Element) * j;
      }
    }
  }
  const int64_t index = scale_index(SfLayout::k128x4, strip * 128 + target, col, problem.cols);
  static_cast<Line<Quad>*>(problem.interleaved)[index / 16] = line;
}

}  // namespace

cudaError_t launch_interleave(const Interleaving& problem, cudaStream_t stream) {
  const uint32_t row_tiles = ceil_div(problem.rows, 128u);
  const uint32_t blocks_per_row = ceil_div(problem.cols, 4 * kTiles);
  const LaunchConfig config{problem.matrices * row_tiles * blocks_per_row, 32 * kTiles, 0, stream};
  return problem.element_bytes == 1 ? launch<interleave_scales<uint8_t, uint32_t>>(
                                          config, problem, row_tiles, blocks_per_row)
                                    : launch<interleave_scales<uint16_t, uint64_t>>(
                                          config, problem, row_tiles, blocks_per_row);
}

}  // namespace flashinfer::quantize
