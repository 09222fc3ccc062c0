// Integer division, for the host and for kernels.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define FLASHINFER_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define FLASHINFER_HOST_DEVICE inline
#endif

namespace flashinfer {

template <typename T, typename U>
FLASHINFER_HOST_DEVICE constexpr T ceil_div(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T, typename U>
FLASHINFER_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

// Divides numbers below 2^31 by multiplying. A GPU takes over 100 cycles for a true division, and a
// block has several between its start and its first load.
class Divisor {
 public:
  Divisor() : Divisor(1) {}

  explicit Divisor(uint32_t value) : value_(value) {
    while (uint64_t{1} << shift_ < value) ++shift_;
    multiplier_ = (((uint64_t{1} << shift_) - value) << 32) / value + 1;
  }

  FLASHINFER_HOST_DEVICE uint32_t value() const { return value_; }

  FLASHINFER_HOST_DEVICE uint32_t quotient(uint32_t number) const {
    return (uint32_t(uint64_t{number} * multiplier_ >> 32) + number) >> shift_;
  }

  // Returns the quotient, and leaves the remainder in `number`.
  FLASHINFER_HOST_DEVICE uint32_t divide(uint32_t& number) const {
    const uint32_t result = quotient(number);
    number -= result * value_;
    return result;
  }

 private:
  uint32_t value_, multiplier_, shift_ = 0;
};

}  // namespace flashinfer
