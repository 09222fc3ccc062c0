// What the quantizers' bindings share. Python binds a quantizer's settings once, since every
// argument of a call costs the host time, and then calls the launcher with tensors alone.
#pragma once

#include <iterator>
#include <set>
#include <sstream>
#include <string>

#include "csrc/common/binding.h"
#include "csrc/quantize/source.h"

namespace flashinfer::quantize {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Function;
using tvm::ffi::PackedArgs;

// The settings, as words with spaces between them.
class Words {
 public:
  explicit Words(const std::string& text) {
    std::istringstream stream(text);
    words_.insert(std::istream_iterator<std::string>(stream), {});
  }

  bool take(const char* word) { return words_.erase(word) > 0; }

  void check_all_taken() const {
    FLASHINFER_REQUIRE(words_.empty())
        << "options has the unknown word '" << *words_.begin() << "'";
  }

 private:
  std::set<std::string> words_;
};

inline bool are_together(const TensorView& one, const TensorView& other) {
  return one.device().device_type == other.device().device_type &&
         one.device().device_id == other.device().device_id;
}

// Whether the kernels can read the operands as they lie, on the device that holds `values`. If not,
// a launcher returns false and does nothing, which spares Python this test on every call.
inline bool are_readable(const Argument& input, AnyView given_scale, const TensorView& values) {
  const TensorView& x = input.tensor;
  const auto scale = given_scale.try_cast<TensorView>();
  if (!are_together(x, values)) return false;
  if (scale &&
      !(are_together(*scale, values) && scale->dtype() == kFloat32 && scale->IsContiguous())) {
    return false;
  }
  return input.is_contiguous() ||
         (x.ndim() == 2 && x.stride(1) == 1 && x.stride(0) * x.dtype().bits % 128 == 0);
}

// Fills in all of `source` but `gated`. A row, or each half of it, must be whole blocks.
inline void describe_source(const Argument& input, int block, Source& source) {
  const TensorView& x = input.on_gpu().tensor;
  if (source.gated) input.dtype({kFloat16, kBFloat16});
  const int halves = source.gated ? 2 : 1;
  FLASHINFER_REQUIRE(x.ndim() >= 1 && x.size(-1) > 0 && x.size(-1) % (halves * block) == 0)
      << input.name << " must have rows of a positive multiple of " << halves * block
      << " elements";
  const int64_t cols = x.size(-1);
  source.row_stride_bytes = (input.is_contiguous() ? cols : x.stride(0)) * input.element_bytes();
  source.input = input.aligned(16).data();
  source.input_type = x.dtype() == kFloat16    ? InputType::kFloat16
                      : x.dtype() == kBFloat16 ? InputType::kBFloat16
                      : x.dtype() == kFloat32  ? InputType::kFloat32
                                               : InputType::kE4m3;
  source.rows = x.numel() / cols;
  source.input_chunks = cols / halves / kChunkSize;
}

}  // namespace flashinfer::quantize
