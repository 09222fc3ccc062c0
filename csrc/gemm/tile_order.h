// The order in which a GEMM's output tiles are worked on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "csrc/common/scale_layout.h"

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

}  // namespace flashinfer::gemm
