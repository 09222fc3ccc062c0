// Where the quantizers' values and scales go, and the zeros that pad the scales.
#pragma once

#include "csrc/common/pdl.cuh"
#include "csrc/quantize/recipes.cuh"

namespace flashinfer::quantize {

// The blocks of a row of the output.
template <typename Recipe>
FLASHINFER_HOST_DEVICE uint32_t row_blocks(const Problem& problem) {
  return problem.output_chunks / Recipe::kChunksPerBlock;
}

// The chunks of a row that have a place in the scale layout. Those beyond the input are quantized
// as zeros, which writes the padding at the end of the row.
template <typename Recipe>
FLASHINFER_HOST_DEVICE uint32_t padded_chunks(const Problem& problem) {
  return padded_scale_cols(problem.layout, row_blocks<Recipe>(problem)) * Recipe::kChunksPerBlock;
}

// The places of one chunk's results. They depend on no input, so a kernel works them out while its
// loads are in flight.
template <typename Recipe>
class Destination {
  static constexpr uint32_t kNowhere = ~0u;

 public:
  // In a batch, the scales of the earlier matrices end in `padding_rows` in all.
  __device__ __forceinline__ Destination(const Problem& problem, uint32_t row, uint32_t index,
                                         uint32_t padding_rows = 0) {
    constexpr uint32_t kChunks = Recipe::kChunksPerBlock;
    const uint32_t target = problem.shuffle ? shuffled_row(row) : row;
    const uint32_t scale = scale_index(problem.layout, target + padding_rows, index / kChunks,
                                       row_blocks<Recipe>(problem));
    const bool inside = row < problem.rows;
    scale_ = inside && index % kChunks == 0 ? scale : kNowhere;
    values_ =
        inside && index < problem.output_chunks ? target * problem.output_chunks + index : kNowhere;
  }

  template <typename Input>
  __device__ __forceinline__ void store(const Problem& problem, const Chunk<Input>& chunk,
                                        BlockScale scale) const {
    if (scale_ != kNowhere) problem.scales[scale_] = scale.code;
    if (values_ != kNowhere) {
      float scaled[kChunkSize];
      chunk.multiply(scale.multiplier, scaled);
      auto packed = Recipe::encode(problem, scaled);
      static_cast<decltype(packed)*>(problem.values)[values_] = packed;
    }
  }

 private:
  uint32_t scale_;
  uint32_t values_;
};

// A swizzled layout fills its last tiles up with rows of zeros, which for a few tokens are nearly
// all of the scales. This many threads write them, each the four scales of one row of one tile.
template <typename Recipe>
FLASHINFER_HOST_DEVICE uint32_t padding_threads(const Problem& problem) {
  if (padded_scale_rows(problem.layout, problem.rows) == problem.rows) return 0;
  return scale_size(problem.layout, 1, row_blocks<Recipe>(problem)) / 4;
}

// All that such a thread does, the PDL wait included.
template <typename Recipe>
__device__ __forceinline__ void write_padding(const Problem& problem, uint32_t thread) {
  const bool tall = problem.layout == SfLayout::k128x4;
  const uint32_t tile = tall ? thread / 128 : thread / 8;
  // Neighbouring threads take the rows that are neighbours in memory.
  const uint32_t row = tall ? problem.rows / 128 * 128 + thread % 4 * 32 + thread % 128 / 4
                            : problem.rows / 8 * 8 + thread % 8;
  const uint32_t blocks = row_blocks<Recipe>(problem);
  uint8_t* scales = problem.scales + scale_index(problem.layout, row, 4 * tile, blocks);
  pdl_wait();
  pdl_trigger();
  if (row >= problem.rows && 4 * tile < blocks) *reinterpret_cast<uint32_t*>(scales) = 0;
}

}  // namespace flashinfer::quantize
