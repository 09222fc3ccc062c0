// The export behind block_scale_interleave and shuffle_matrix_sf_a. Only the FP4 module has it.
#include "csrc/common/binding.h"
#include "csrc/common/scale_layout.h"
#include "csrc/quantize/interleave.h"

namespace flashinfer::quantize {
namespace {

void interleave(TensorView linear_scales, TensorView interleaved_scales, int64_t shuffle_group) {
  const Argument linear("the scales", linear_scales), result("the result", interleaved_scales);
  linear.on_gpu().dtype({kUInt8, kBFloat16}).rank(3).contiguous();
  const int64_t matrices = linear_scales.size(0);
  const int64_t rows = linear_scales.size(1), cols = linear_scales.size(2);
  const int64_t size = matrices * scale_size(SfLayout::k128x4, rows, cols);
  FLASHINFER_REQUIRE(size <= INT32_MAX) << "there must be fewer than 2^31 scales, padding included";
  FLASHINFER_REQUIRE(shuffle_group == 8 || shuffle_group == 16 || shuffle_group == 32)
      << "shuffle_group must be 8, 16 or 32";
  result.on_device_of(linear).dtype({linear_scales.dtype()}).contiguous().aligned(16).numel(size);
  if (size == 0) return;

  Interleaving problem;
  problem.linear = linear.data();
  problem.interleaved = result.data();
  problem.element_bytes = linear_scales.dtype().bits / 8;
  problem.matrices = matrices;
  problem.rows = rows;
  problem.cols = cols;
  problem.shuffle_group = shuffle_group;
  const DeviceScope scope(linear);
  check_cuda(launch_interleave(problem, scope.stream()), "interleaving the scales");
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(interleave_scales, interleave)

}  // namespace flashinfer::quantize
