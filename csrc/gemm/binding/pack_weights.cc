// The exports behind flashinfer/gemm/packing.py. Only the portable module has them.
#include "csrc/gemm/pack_weights.h"

#include "csrc/gemm/binding/layout_checks.h"
#include "csrc/gemm/binding/options.h"

namespace flashinfer::gemm {
namespace {

// Packs the weights of a format, or unpacks them. The scales of the plain form are linear unless
// `swizzled`, which only prepare_bf16_fp4_weights says.
void repack(const std::string& format, bool unpack, bool swizzled, TensorView values,
            TensorView scales, TensorView packed_values, TensorView packed_scales) {
  const Encoding encoding = traits_of(parse_format(format)).weights;
  const OperandTraits traits = traits_of(encoding);
  FLASHINFER_REQUIRE(traits.packing == Packing::kTiles) << format << " has no packed weights";
  const Argument b(swizzled ? "b" : "values", values);
  const Argument b_scale(swizzled ? "b_descale" : "scales", scales);
  read_value_type(b.rank(2).contiguous().aligned(8), traits);
  const int64_t n = values.size(0), k = values.size(1) * 2;
  FLASHINFER_REQUIRE(k % traits.block == 0 && k > 0 && (n | k) <= INT32_MAX)
      << b.name << " must have N and K below 2^31, and K a positive multiple of " << traits.block
      << "; they are " << n << " and " << k;
  if (swizzled) {
    check_block_scales(b_scale, traits, SfLayout::k128x4, n, k, /*usually_transposed=*/false);
  } else {
    b_scale.dtype({kUInt8}).shape({n, k / traits.block}).contiguous();
  }
  const Argument value_tiles("packed_values", packed_values);
  const Argument scale_tiles("packed_scales", packed_scales);
  check_packed_tiles(value_tiles.on_device_of(b), n, k, kPackedTileValueBytes);
  check_packed_tiles(scale_tiles.on_device_of(b), n, k, packed_tile_scale_bytes(traits));
  const Repacking weights{encoding,
                          static_cast<int32_t>(n),
                          static_cast<int32_t>(k),
                          b.data(),
                          b_scale.on_device_of(b).data(),
                          swizzled ? SfLayout::k128x4 : SfLayout::kLinear,
                          value_tiles.data(),
                          scale_tiles.data()};
  if (n == 0) return;
  const DeviceScope scope(b);
  check_cuda((unpack ? unpack_weights : pack_weights)(weights, scope.stream()),
             "repacking the weights");
}

int largest_drop_of(const std::string& format) {
  return largest_drop(mma_of(parse_format(format)));
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(repack, repack);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(largest_drop, largest_drop_of);

}  // namespace flashinfer::gemm
