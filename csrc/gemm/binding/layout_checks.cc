#include "csrc/gemm/binding/layout_checks.h"

#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm {
namespace {

int64_t element_bytes(const TensorView& tensor) {
  return tensor.dtype().bits * tensor.dtype().lanes / 8;
}

// PyTorch keeps no meaningful stride for a dimension of one element, or for an empty tensor.
int64_t stride_or(const TensorView& tensor, int dim, int64_t fallback) {
  return tensor.size(dim) > 1 && tensor.numel() > 0 ? tensor.stride(dim) : fallback;
}

bool is_transposed_contiguous(const TensorView& tensor) {
  return tensor.ndim() == 2 && tensor.stride(0) == 1 && tensor.stride(1) == tensor.size(0);
}

const char* end_of(const Argument& argument) {
  const TensorView& tensor = argument.tensor;
  int64_t elements = 1;
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    elements += (tensor.size(dim) - 1) * tensor.stride(dim);
  }
  return argument.data<char>() + elements * element_bytes(tensor);
}

}  // namespace

void read_values(const Argument& values, int row_dim, int k_dim, Operand* operand) {
  const TensorView& tensor = values.tensor;
  FLASHINFER_REQUIRE(stride_or(tensor, k_dim, 1) == 1)
      << values.name << " must be contiguous along K, its dimension " << k_dim
      << (k_dim < row_dim ? "; pass the transpose of a row-major [N, K] weight" : "");

  const int64_t bytes = element_bytes(tensor), row_bytes = tensor.size(k_dim) * bytes;
  operand->data = values.aligned(kOperandAlignment).data();
  operand->row_stride = stride_or(tensor, row_dim, tensor.size(k_dim)) * bytes;
  operand->batch_stride = tensor.ndim() == 3 ? stride_or(tensor, 0, 0) * bytes : 0;
  FLASHINFER_REQUIRE(operand->row_stride >= row_bytes)
      << values.name << " has rows that overlap in memory; make it contiguous";
  FLASHINFER_REQUIRE((operand->row_stride | operand->batch_stride) % kOperandAlignment == 0)
      << values.name << " must have strides that are multiples of " << kOperandAlignment
      << " bytes; make it contiguous";
}

const void* read_block_scales(const Argument& scales, Format format, SfLayout layout, int64_t rows,
                              int64_t k) {
  const TensorView& tensor = scales.tensor;
  if (format == Format::kNvfp4) {
    scales.dtype({kUInt8, kFloat8E4m3});
  } else if (format == Format::kMxfp4) {
    scales.dtype({kUInt8, kFloat8E8m0, kFloat8E4m3});  // FlashInfer's callers view them as e4m3.
  } else {
    // Two dimensions would be linear scales, whose length can equal that of swizzled ones.
    FLASHINFER_REQUIRE(scales.dtype({kUInt8, kFloat8E8m0}).tensor.ndim() == 1)
        << scales.name << " must be one-dimensional and swizzled, as mxfp8_quantize returns it";
  }

  const int64_t blocks = k / (format == Format::kNvfp4 ? 16 : 32);
  const int64_t padded_rows = padded_scale_rows(layout, rows);
  const int64_t padded_cols = padded_scale_cols(layout, blocks);
  const bool contiguous = tensor.IsContiguous();
  FLASHINFER_REQUIRE(contiguous || is_transposed_contiguous(tensor))
      << scales.name << " must be contiguous or the transpose of a contiguous tensor";

  // The bytes are read in storage order, so the shape is compared in that order too.
  const bool matrix = tensor.ndim() == 2;
  const int64_t stored_rows = matrix ? tensor.size(contiguous ? 0 : 1) : 0;
  const int64_t stored_cols = matrix ? tensor.size(contiguous ? 1 : 0) : 0;
  FLASHINFER_REQUIRE(rows == 0 || padded_rows == padded_cols || stored_rows != padded_cols ||
                     stored_cols != padded_rows)
      << scales.name << " is a transposed copy of the scales; pass the view that .T gives";
  // The first rows of a quantized matrix can go with the scales of all of it.
  const bool spare_tiles = layout == SfLayout::k128x4 && stored_cols == padded_cols &&
                           stored_rows > padded_rows && stored_rows % 128 == 0;
  FLASHINFER_REQUIRE(spare_tiles || tensor.numel() == padded_rows * padded_cols)
      << scales.name << " must hold " << padded_rows << " x " << padded_cols << " scales in the "
      << (layout == SfLayout::k8x4 ? "8x4" : "128x4") << " layout, not " << tensor.numel();
  return scales.aligned(kOperandAlignment).data();
}

void read_group_scales(const Argument& scales, int64_t rows, int64_t groups, bool per_128_rows,
                       bool transposed, Operand* operand) {
  scales.dtype({kFloat32});
  operand->scale_rows_log2 = per_128_rows ? 7 : 0;
  rows = ceil_div(rows, 1 << operand->scale_rows_log2);
  transposed ? scales.shape({groups, rows}) : scales.shape({rows, groups});
  operand->scales = scales.data();
  operand->scale_row_stride = stride_or(scales.tensor, transposed ? 1 : 0, 1);
  operand->scale_k_stride = stride_or(scales.tensor, transposed ? 0 : 1, 1);
}

void* read_packed_tiles(const Argument& tiles, int64_t n, int64_t k, int tile_bytes) {
  return tiles.dtype({kUInt8})
      .shape({n / kPackedTileRows, ceil_div(k, kPackedTileColumns), tile_bytes})
      .contiguous()
      .aligned(kOperandAlignment)
      .data();
}

void read_output(const Argument& out, Problem* problem) {
  const TensorView& tensor = out.tensor;
  const int rank = tensor.ndim();
  const int64_t batch = problem->batch, m = problem->m, n = problem->n;
  const int64_t row_stride = stride_or(tensor, rank - 2, n);
  const int64_t batch_stride = rank == 3 ? stride_or(tensor, 0, 0) : 0;
  FLASHINFER_REQUIRE(stride_or(tensor, rank - 1, 1) == 1)
      << out.name << " must be contiguous along N, its last dimension";
  // The batch may be the outer or the inner of the two strided dimensions.
  const bool batches_apart = batch <= 1 || tensor.numel() == 0 ||
                             batch_stride >= (m - 1) * row_stride + n ||
                             (batch_stride >= n && row_stride >= (batch - 1) * batch_stride + n);
  FLASHINFER_REQUIRE(row_stride >= n && batches_apart)
      << out.name << " has elements that share memory";

  problem->out = out.data();
  problem->epilogue.out_type = tensor.dtype() == kBFloat16 ? OutputType::kBf16 : OutputType::kFp16;
  problem->out_row_stride = row_stride;
  problem->out_batch_stride = batch_stride;
}

void require_disjoint(const Argument& out, const Argument& input) {
  FLASHINFER_REQUIRE(out.tensor.numel() == 0 || end_of(out) <= input.data<char>() ||
                     end_of(input) <= out.data<char>())
      << out.name << " must not overlap " << input.name;
}

}  // namespace flashinfer::gemm
