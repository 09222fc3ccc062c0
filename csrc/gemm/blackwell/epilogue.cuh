// The epilogue layer as a CUTLASS visitor: scales, bias, and rounding to a type that is chosen at
// run time. One visitor compiles faster than a tree of CUTLASS's own, and needs no shared memory.
#pragma once

#include <cstring>

#include "csrc/common/prefetch.cuh"
#include "csrc/gemm/epilogue.cuh"
#include "cutlass/epilogue/collective/collective_builder.hpp"

namespace flashinfer::gemm::blackwell {

// CUTLASS only moves the finished results, so this type also carries the bits of fp16 ones. That
// halves the number of kernels.
using Stored = cutlass::bfloat16_t;

namespace fusion = cutlass::epilogue::fusion;

// Reads `kWords` aligned words if `index < end`, and otherwise leaves them. Unlike an `if`, it
// never becomes a branch, and the compiler merges equal calls.
template <int kWords, typename T>
CUTLASS_DEVICE void load_if_before(uint32_t* words, const T* array, int index, int end) {
  const T* source = array + index;
  if constexpr (kWords == 1) {
    asm("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p ld.global.b32 %0, [%1]; }"
        : "+r"(words[0])
        : "l"(source), "r"(index), "r"(end));
  } else if constexpr (kWords == 2) {
    asm("{ .reg .pred p; setp.lt.s32 p, %3, %4; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
        : "+r"(words[0]), "+r"(words[1])
        : "l"(source), "r"(index), "r"(end));
  } else {
    asm("{ .reg .pred p; setp.lt.s32 p, %5, %6; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(source), "r"(index), "r"(end));
    if constexpr (kWords > 4) {
      load_if_before<kWords - 4>(words + 4, source + 16 / sizeof(T) - index, index, end);
    }
  }
}

// Finishes one thread's sums of one tile, which CUTLASS cuts into parts. `Offsets` leads from a
// sum's index to its row and column, counted from those of the thread's first.
template <typename Offsets>
class TileEpilogue : public fusion::EmptyConsumerStoreCallbacks {
  static constexpr int kSums = decltype(cute::size(Offsets{}))::value;
  static constexpr int kPartsDown = decltype(cute::size<3>(Offsets{}))::value;
  static constexpr int kPartSums = kSums / kPartsDown / decltype(cute::size<4>(Offsets{}))::value;

  template <int kIndex>
  static constexpr bool kIsInFirstRun =
      cute::get<0>(Offsets{}(kIndex)) == 0 && cute::get<1>(Offsets{}(kIndex)) == kIndex;
  // Sums come in runs of neighbouring columns. N is a multiple of 8, so it cuts no run.
  static constexpr int kRun = kIsInFirstRun<7> ? 8 : 2;
  static_assert(kIsInFirstRun<1>, "a thread must have pairs of neighbouring columns");

  // A thread with few sums reads the terms of all at once. One with many has no registers for that,
  // and skips the terms if there are none.
  static constexpr bool kReadsAll = kSums <= 64;

  struct Run {
    uint32_t row_scale;
    uint32_t column_scales[kRun];
    uint32_t bias_pairs[kRun / 2];
  };

 public:
  CUTLASS_DEVICE TileEpilogue(const Problem& p, int batch, int rows_left, int columns_left)
      : p_(p),
        batch_(batch),
        rows_left_(rows_left),
        columns_left_(columns_left),
        tensor_scale_(p, batch) {}

  CUTLASS_DEVICE void begin() {
    if constexpr (kReadsAll) {
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < kSums / kRun; ++i) runs_[i] = read_run(i * kRun);
    } else if (const int across = threadIdx.x % 32 * 8; across < min(columns_left_, kSums)) {
      // The tile's sums are still being made, which hides this latency.
      if (p_.epilogue.column_scales) prefetch_to_l1(column_scales() + across);
      if (p_.epilogue.bias) prefetch_to_l1(bias() + across);
    }
  }

  template <int kCount>
  CUTLASS_DEVICE cutlass::Array<Stored, kCount> visit(const cutlass::Array<float, kCount>& sums,
                                                      int fragment, int part_m, int part_n) const {
    static_assert(kCount % kRun == 0, "a fragment must be whole runs");
    const Epilogue& e = p_.epilogue;
    const float scale = tensor_scale_.times(1.0f);
    float values[kCount];
    if (kReadsAll || e.row_scales || e.column_scales || e.bias) {
      const int first = (part_n * kPartsDown + part_m) * kPartSums + fragment * kCount;
      CUTLASS_PRAGMA_UNROLL
      for (int start = 0; start < kCount; start += kRun) {
        const Run run = kReadsAll ? runs_[(first + start) / kRun] : read_run(first + start);
        const float row_scale = scale * __uint_as_float(run.row_scale);
        CUTLASS_PRAGMA_UNROLL
        for (int i = 0; i < kRun; ++i) {
          const uint16_t bias = run.bias_pairs[i / 2] >> i % 2 * 16;
          const Terms terms = StoredTerms{__uint_as_float(run.column_scales[i]), bias}.terms(e);
          values[start + i] = fmaf(sums[start + i], row_scale * terms.scale, terms.bias);
        }
      }
    } else {
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = sums[i] * scale;
    }
    uint32_t pairs[kCount / 2];
    round_pairs<kCount / 2>(p_, values, pairs);
    cutlass::Array<Stored, kCount> result;
    memcpy(static_cast<void*>(result.data()), pairs, sizeof(pairs));
    return result;
  }

 private:
  // These two start at the thread's first column.
  CUTLASS_DEVICE const float* column_scales() const {
    const Epilogue& e = p_.epilogue;
    return e.column_scales + (int64_t{batch_} * e.column_scale_stride + p_.n - columns_left_);
  }
  CUTLASS_DEVICE const uint16_t* bias() const {
    const Epilogue& e = p_.epilogue;
    return static_cast<const uint16_t*>(e.bias) +
           (int64_t{batch_} * e.bias_stride + p_.n - columns_left_);
  }

  // Nothing is read for sums beyond M or N, which CUTLASS does not store.
  CUTLASS_DEVICE Run read_run(int first_sum) const {
    const Epilogue& e = p_.epilogue;
    const auto offset = Offsets{}(first_sum);
    const int down = cute::get<0>(offset), across = cute::get<1>(offset);
    Run run{__float_as_uint(1.0f)};
    CUTLASS_PRAGMA_UNROLL
    for (uint32_t& scale : run.column_scales) scale = __float_as_uint(1.0f);
    load_if_before<1>(&run.row_scale, e.row_scales + (p_.m - rows_left_), down,
                      e.row_scales ? rows_left_ : 0);
    load_if_before<kRun>(run.column_scales, column_scales(), across,
                         e.column_scales ? columns_left_ : 0);
    load_if_before<kRun / 2>(run.bias_pairs, bias(), across, e.bias ? columns_left_ : 0);
    return run;
  }

  const Problem& p_;
  int batch_, rows_left_, columns_left_;
  TensorScale tensor_scale_;
  Run runs_[kReadsAll ? kSums / kRun : 1];
};

// What CUTLASS asks of the root of a tree of visitors.
class Fusion {
 public:
  struct SharedStorage {};
  using Arguments = Problem;
  using Params = Problem;

  template <typename Shape>
  static constexpr Params to_underlying_arguments(const Shape&, const Problem& p, void*) {
    return p;
  }
  template <typename Shape>
  static bool can_implement(const Shape&, const Problem&) {
    return true;
  }
  template <typename Shape>
  static size_t get_workspace_size(const Shape&, const Problem&) {
    return 0;
  }

  CUTLASS_HOST_DEVICE Fusion(const Problem& p, const SharedStorage&) : p_(p) {}

  CUTLASS_DEVICE bool is_producer_load_needed() const { return false; }
  CUTLASS_DEVICE bool is_C_load_needed() const { return false; }

  template <typename Tile>
  CUTLASS_DEVICE auto get_producer_load_callbacks(const Tile&) const {
    return fusion::EmptyProducerLoadCallbacks{};
  }

  template <bool, typename Tile>
  CUTLASS_DEVICE auto get_consumer_store_callbacks(const Tile& tile) const {
    using cute::get;
    const int batch = get<3>(tile.tile_coord_mnkl);
    return TileEpilogue<cute::remove_cvref_t<decltype(tile.tCcD.layout())>>(
        p_, batch, get<0>(tile.residue_tCcD), get<1>(tile.residue_tCcD));
  }

 private:
  const Problem& p_;
};

}  // namespace flashinfer::gemm::blackwell
