#include "csrc/gemm/binding/layout_checks.h"

#include <algorithm>

#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm {
namespace {

// PyTorch keeps no meaningful stride for a dimension of one element, or for an empty tensor.
int64_t stride_or(const TensorView& tensor, int dim, int64_t fallback) {
  return tensor.size(dim) > 1 && tensor.numel() > 0 ? tensor.stride(dim) : fallback;
}

bool is_transposed_contiguous(const TensorView& tensor) {
  return tensor.ndim() == 2 && tensor.stride(0) == 1 && tensor.stride(1) == tensor.size(0);
}

void check_scale_type(const Argument& scales, const OperandTraits& traits) {
  if (traits.scale == ScaleType::kE4m3) {
    scales.dtype({kUInt8, kFloat8E4m3});
  } else if (traits.bits == 4) {
    scales.dtype({kUInt8, kFloat8E8m0, kFloat8E4m3});  // FlashInfer's callers view them as e4m3.
  } else {
    scales.dtype({kUInt8, kFloat8E8m0});
  }
}

TensorView view_of(const TensorView& tensor, int rank, const int64_t* shape,
                   const int64_t* strides) {
  DLTensor view{tensor.data_ptr(),
                tensor.device(),
                rank,
                tensor.dtype(),
                const_cast<int64_t*>(shape),
                const_cast<int64_t*>(strides),
                tensor.byte_offset()};
  return &view;
}

TensorView merge_rows(const Argument& whole, int64_t* shape, int64_t* strides) {
  const TensorView& tensor = whole.tensor;
  FLASHINFER_REQUIRE(tensor.ndim() > 0) << whole.name << " must have a dimension";
  shape[0] = 1;
  shape[1] = strides[0] = tensor.size(-1);
  strides[1] = tensor.stride(-1);
  for (int dim = tensor.ndim() - 2; dim >= 0; --dim) {
    if (shape[0] == 1) strides[0] = tensor.stride(dim);
    FLASHINFER_REQUIRE(stride_or(tensor, dim, shape[0] * strides[0]) == shape[0] * strides[0])
        << whole.name << " must have rows that are evenly spaced; make it contiguous";
    shape[0] *= tensor.size(dim);
  }
  return view_of(tensor, 2, shape, strides);
}

}  // namespace

std::string shape_text(const TensorView& tensor) {
  std::string text = "[";
  for (const int64_t size : tensor.shape())
    text += (text == "[" ? "" : ", ") + std::to_string(size);
  return text + "]";
}

Rows::Rows(const Argument& whole, bool batched)
    : name(whole.name), tensor(batched ? whole.tensor : merge_rows(whole, shape_, strides_)) {}

Argument first_of(const Argument& stack, int64_t count, int64_t* stride) {
  const TensorView& tensor = stack.tensor;
  FLASHINFER_REQUIRE(tensor.ndim() >= 3 && tensor.size(0) == count)
      << stack.name << " must be a stack of " << count << " matrices; its shape is "
      << shape_text(tensor);
  *stride = stride_or(tensor, 0, 0) * stack.element_bytes();
  return {stack.name, view_of(tensor, tensor.ndim() - 1, tensor.shape().data() + 1,
                              tensor.strides().data() + 1)};
}

Fp8Type read_value_type(const Argument& values, const OperandTraits& traits, bool e5m2) {
  if (traits.bits == 4) {
    values.dtype({kUInt8, kFloat4E2m1x2});
  } else if (traits.bits == 16) {
    values.dtype({traits.mma == MmaType::kFp16 ? kFloat16 : kBFloat16});
  } else {
    e5m2 ? values.dtype({kFloat8E4m3, kFloat8E5m2}) : values.dtype({kFloat8E4m3});
  }
  return values.tensor.dtype() == kFloat8E5m2 ? Fp8Type::kE5m2 : Fp8Type::kE4m3;
}

void read_values(const Argument& values, bool transposed, Operand* operand) {
  const TensorView& tensor = values.tensor;
  const int k_dim = tensor.ndim() - 1 - transposed, row_dim = tensor.ndim() - 2 + transposed;
  FLASHINFER_REQUIRE(stride_or(tensor, k_dim, 1) == 1)
      << values.name << " must be contiguous along K, its dimension " << k_dim
      << (transposed ? "; pass the transpose of a row-major [N, K] weight" : "");

  const int64_t bytes = values.element_bytes(), row_bytes = tensor.size(k_dim) * bytes;
  // An odd number of NVFP4 blocks makes rows that end halfway through 16 bytes.
  const int alignment = row_bytes % kOperandAlignment == 0 ? kOperandAlignment : 8;
  values.aligned(alignment);
  operand->row_stride = stride_or(tensor, row_dim, tensor.size(k_dim)) * bytes;
  operand->batch_stride = tensor.ndim() == 3 ? stride_or(tensor, 0, 0) * bytes : 0;
  FLASHINFER_REQUIRE(operand->row_stride >= row_bytes)
      << values.name << " has rows that overlap in memory; make it contiguous";
  FLASHINFER_REQUIRE((operand->row_stride | operand->batch_stride) % alignment == 0)
      << values.name << " must have strides that are multiples of " << alignment
      << " bytes; make it contiguous";
}

void check_block_scales(const Argument& scales, const OperandTraits& traits, SfLayout layout,
                        int64_t rows, int64_t k, bool usually_transposed) {
  check_scale_type(scales, traits);
  const TensorView& tensor = scales.tensor;
  const bool transposed = !scales.is_contiguous();
  FLASHINFER_REQUIRE(!transposed || is_transposed_contiguous(tensor))
      << scales.name << " must be contiguous or the transpose of a contiguous tensor";

  // The bytes are read in storage order, so the shape is compared in that order too. Scales for
  // more rows will not do either: nothing tells which of those rows the operand has.
  const int64_t height = padded_scale_rows(layout, rows);
  const int64_t width = padded_scale_cols(layout, k / traits.block);
  bool fits = tensor.numel() == height * width;
  if (fits && tensor.ndim() == 2 && rows > 0) {
    const int64_t stored_width = tensor.size(transposed ? 0 : 1);
    FLASHINFER_REQUIRE(height != width || transposed == usually_transposed || stored_width != width)
        << scales.name << " is square, so it could be a transposed copy of the scales; pass "
        << (usually_transposed ? "the .T of what" : "what") << " the quantizer returned";
    FLASHINFER_REQUIRE(height == width || stored_width != height)
        << scales.name << " is a transposed copy of the scales; pass the view that .T gives";
    fits = stored_width == width;
  }
  FLASHINFER_REQUIRE(fits) << scales.name << " must hold " << height << " x " << width
                           << " scales in the " << (layout == SfLayout::k8x4 ? "8x4" : "128x4")
                           << " layout, which are those of " << rows << " rows with K = " << k
                           << "; its shape is " << shape_text(tensor);
  scales.aligned(kOperandAlignment);
}

int64_t check_stacked_scales(const Argument& scales, const OperandTraits& traits, int64_t count,
                             int64_t rows, int64_t k) {
  check_scale_type(scales, traits);
  const TensorView& tensor = scales.contiguous().aligned(kOperandAlignment).tensor;
  const int64_t height = padded_scale_rows(SfLayout::k128x4, rows);
  const int64_t width = padded_scale_cols(SfLayout::k128x4, k / traits.block);
  const bool is_stack = tensor.ndim() > 1 && tensor.size(0) == count;
  FLASHINFER_REQUIRE(tensor.numel() == count * height * width &&
                     (is_stack || tensor.ndim() <= 1 || tensor.size(-1) == width))
      << scales.name << " must hold " << count << " x " << height << " x " << width
      << " scales, since each matrix of " << rows << " rows with K = " << k
      << " has a 128x4 layout of its own; its shape is " << shape_text(tensor);
  return height * width;
}

void check_scales_per_group(const Argument& scales, const OperandTraits& traits, int64_t groups,
                            int64_t rows, int64_t k) {
  check_scale_type(scales, traits);
  const TensorView& tensor = scales.contiguous().aligned(kOperandAlignment).tensor;
  const int64_t height = (rows + 127 * groups) / 128 * 128;
  const int64_t width = padded_scale_cols(SfLayout::k128x4, k / traits.block);
  FLASHINFER_REQUIRE(height <= INT32_MAX && tensor.numel() >= height * width &&
                     (tensor.ndim() <= 1 || tensor.size(-1) == width))
      << scales.name << " must hold at least " << height << " x " << width
      << " scales in the 128x4 layout, for " << rows << " rows in " << groups
      << " groups with K = " << k << "; its shape is " << shape_text(tensor);
}

GroupScales::GroupScales(const Argument& scales, int64_t operand_rows, int64_t groups,
                         bool per_128_rows)
    : scales_(scales.dtype({kFloat32}).rank(2)),
      rows_log2_(per_128_rows ? 7 : 0),
      rows_(ceil_div(operand_rows, 1 << rows_log2_)),
      groups_(groups) {}

void GroupScales::read(bool groups_first, Operand* operand) const {
  groups_first ? scales_.shape({groups_, rows_}) : scales_.shape({rows_, groups_});
  operand->scale_rows_log2 = rows_log2_;
  operand->scale_row_stride = stride_or(scales_.tensor, groups_first ? 1 : 0, 1);
  operand->scale_k_stride = stride_or(scales_.tensor, groups_first ? 0 : 1, 1);
}

bool GroupScales::has_groups_first(bool rows_are_contiguous) const {
  const TensorView& tensor = scales_.tensor;
  if (std::min(rows_, groups_) <= 1) return tensor.size(0) != rows_;
  // The strides decide, also where the shape could, so that a square tensor is no special case.
  const int inner = tensor.stride(1) == 1 ? 1 : 0;
  const int64_t inner_size = rows_are_contiguous ? rows_ : groups_;
  const int64_t outer_size = rows_are_contiguous ? groups_ : rows_;
  FLASHINFER_REQUIRE(tensor.stride(inner) == 1 && tensor.size(inner) == inner_size &&
                     tensor.size(1 - inner) == outer_size)
      << scales_.name << " must be a row-major [" << outer_size << ", " << inner_size
      << "] tensor or its .T for backend='trtllm'; its shape is " << shape_text(tensor)
      << " with strides " << tensor.stride(0) << " and " << tensor.stride(1);
  return (inner == 1) == rows_are_contiguous;
}

void read_trtllm_group_scales(const GroupScales& a, const GroupScales& b, bool mode_is_mn,
                              Problem* problem) {
  const bool a_groups_first = a.has_groups_first(true), b_groups_first = b.has_groups_first(false);
  a.read(a_groups_first, &problem->a);
  b.read(b_groups_first, &problem->b);
  // The other backends take row-major scales, which strides cannot tell from these when they are
  // square. Only this backend's callers have a column-major a_scale.
  const bool ambiguous = a_groups_first && (a.is_square() || (b.is_square() && !b_groups_first));
  FLASHINFER_REQUIRE(mode_is_mn || !ambiguous)
      << (a.is_square() ? "a_scale" : "b_scale")
      << " is square and row-major, so its orientation is unknown. For backend='trtllm', store "
         "a_scale as [K/128, M] and b_scale as [N/128, K/128], and then pass a_scale.T or "
         "scale_major_mode='MN'";
}

void require_packed_k(const Argument& scales, const OperandTraits& traits, int64_t k) {
  const int last_blocks = scales.tensor.ndim() - 3;
  if (last_blocks <= 0) return;
  const int64_t packed_k =
      (scales.tensor.size(1) - 1) * kPackedTileColumns + last_blocks * traits.block;
  FLASHINFER_REQUIRE(k == packed_k) << "a has K = " << k << ", but b and " << scales.name
                                    << " were prepared with K = " << packed_k;
}

void check_packed_tiles(const Argument& tiles, int64_t n, int64_t k, int tile_bytes) {
  const TensorView& tensor = tiles.dtype({kUInt8}).tensor;
  const int64_t height = ceil_div(n, kPackedTileRows), width = ceil_div(k, kPackedTileColumns);
  FLASHINFER_REQUIRE(tensor.ndim() >= 3 && tensor.size(0) == height && tensor.size(1) == width &&
                     tensor.size(2) == tile_bytes && tensor.numel() == height * width * tile_bytes)
      << tiles.name << " must be prepared from a weight of size [" << n << ", " << k
      << "]; its shape is " << shape_text(tensor);
  tiles.contiguous().aligned(kOperandAlignment);
}

void read_output(const Argument& out, Problem* problem) {
  const TensorView& tensor = out.tensor;
  const int rank = tensor.ndim();
  const int64_t batch = rank == 3 ? problem->batch : 1, m = problem->m, n = problem->n;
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

  problem->epilogue.out_type = tensor.dtype() == kBFloat16 ? OutputType::kBf16 : OutputType::kFp16;
  problem->out_row_stride = row_stride;
  problem->out_batch_stride = batch_stride;
}

}  // namespace flashinfer::gemm
