// The order in which a GEMM's output tiles are worked on.
#pragma once

#include <cstdint>

#include "csrc/common/scale_layout.h"

namespace flashinfer::gemm {

struct TileIndex {
  int batch;
  int m;
  int n;
};

// Walks down bands of a few tile rows, so that the tiles in flight at one time form a near-square
// and share their operands in L2.
struct TileOrder {
  uint32_t m_tiles;
  uint32_t n_tiles;
  uint32_t batches;
  uint32_t band;

  FLASHINFER_HOST_DEVICE int64_t count() const { return int64_t{m_tiles} * n_tiles * batches; }

  FLASHINFER_HOST_DEVICE TileIndex operator[](uint32_t index) const {
    const uint32_t batch = index / (m_tiles * n_tiles);
    index -= batch * m_tiles * n_tiles;
    const uint32_t first = index / (band * n_tiles) * band;
    index -= first * n_tiles;
    const uint32_t height = m_tiles - first < band ? m_tiles - first : band;
    return {static_cast<int>(batch), static_cast<int>(first + index % height),
            static_cast<int>(index / height)};
  }
};

}  // namespace flashinfer::gemm
