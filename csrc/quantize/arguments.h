// Checks the tensors that all quantizers take and describes them to the kernels.
#pragma once

#include "csrc/common/binding.h"
#include "csrc/quantize/problem.h"

namespace flashinfer::quantize {

// `values` holds `values_per_byte` elements in a byte, and rows at least as long as the input's.
inline Problem describe(const Argument& input, const Argument& values, const Argument& scales,
                        int64_t layout_value, int block_size, int values_per_byte) {
  const TensorView& x = input.tensor;
  FLASHINFER_REQUIRE(x.ndim() >= 1 && x.size(-1) > 0 && x.size(-1) % block_size == 0)
      << input.name << " must have rows of a positive multiple of " << block_size << " elements";
  FLASHINFER_REQUIRE(layout_value >= 0 && layout_value <= 2) << "layout must be an SfLayout";
  const auto layout = static_cast<SfLayout>(layout_value);
  const int64_t cols = x.size(-1);
  const int64_t rows = x.numel() / cols;
  const int64_t element_bytes = x.dtype().bits / 8;

  int64_t row_stride_bytes = cols * element_bytes;
  if (!x.IsContiguous()) {
    FLASHINFER_REQUIRE(x.ndim() == 2 && x.stride(1) == 1 && x.stride(0) * element_bytes % 16 == 0)
        << input.name << " must be contiguous, or a matrix whose contiguous rows lie a multiple of "
        << "16 bytes apart; call contiguous() on it";
    row_stride_bytes = x.stride(0) * element_bytes;
  }
  input.aligned(16);

  const int64_t output_cols = values.tensor.size(-1) * values_per_byte;
  FLASHINFER_REQUIRE(output_cols >= cols && output_cols % block_size == 0)
      << values.name << " has rows that do not fit those of " << input.name;
  values.on_device_of(input).dtype({kUInt8, kFloat8E4m3}).contiguous().aligned(16);
  values.numel(rows * output_cols / values_per_byte);
  const int64_t scale_count = scale_size(layout, rows, output_cols / block_size);
  scales.on_device_of(input).dtype({kUInt8}).contiguous().numel(scale_count);
  FLASHINFER_REQUIRE(scale_count * (block_size / kChunkSize) < int64_t{1} << 31)
      << input.name << " must have fewer than 2^35 elements, padding included";

  Problem problem{};
  problem.input = input.data();
  problem.input_type = x.dtype() == kFloat16    ? InputType::kFloat16
                       : x.dtype() == kBFloat16 ? InputType::kBFloat16
                                                : InputType::kE4m3;
  problem.row_stride_bytes = row_stride_bytes;
  problem.rows = rows;
  problem.input_chunks = cols / kChunkSize;
  problem.output_chunks = output_cols / kChunkSize;
  problem.values = values.data();
  problem.scales = scales.data<uint8_t>();
  problem.layout = layout;
  return problem;
}

// Launches a quantizer on the input's device and on PyTorch's stream for it.
inline void run(decltype(nvfp4)* quantizer, const Argument& input, const Problem& problem,
                bool pdl) {
  if (problem.rows == 0) return;
  const DeviceScope scope(input);
  check_cuda(quantizer(problem, scope.stream(), pdl), "the quantizer's launch");
}

}  // namespace flashinfer::quantize
