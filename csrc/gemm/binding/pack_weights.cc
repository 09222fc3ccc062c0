// The export behind prepare_bf16_fp4_weights. Only the portable module has it.
#include "csrc/gemm/pack_weights.h"

#include "csrc/gemm/binding/layout_checks.h"

namespace flashinfer::gemm {
namespace {

void pack(TensorView values, TensorView scales, TensorView packed_values,
          TensorView packed_scales) {
  const Argument b("b", values);
  constexpr OperandTraits kTraits = traits_of(Encoding::kNvfp4);
  read_value_type(b.contiguous().aligned(8), kTraits);
  const int64_t n = values.size(0), k = values.size(1) * 2;
  FLASHINFER_REQUIRE(n % kPackedTileRows == 0 && k % 16 == 0 && k > 0 && (n | k) <= INT32_MAX)
      << "b must have N and K that are multiples of 16 and below 2^31, not " << n << " and " << k;
  const Argument b_descale("b_descale", scales);
  const Argument value_tiles("packed_values", packed_values);
  const Argument scale_tiles("packed_scales", packed_scales);
  check_block_scales(b_descale.on_device_of(b), kTraits, SfLayout::k128x4, n, k,
                     /*usually_transposed=*/false);
  check_packed_tiles(value_tiles.on_device_of(b), n, k, kPackedTileValueBytes);
  check_packed_tiles(scale_tiles.on_device_of(b), n, k, kPackedTileScaleBytes);
  if (n == 0) return;
  const DeviceScope scope(b);
  check_cuda(
      pack_weights({Encoding::kPackedNvfp4, int32_t(n), int32_t(k), b.data(), b_descale.data(),
                    SfLayout::k128x4, value_tiles.data(), scale_tiles.data()},
                   scope.stream()),
      "packing the weights");
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(pack_nvfp4_weights, pack);

}  // namespace flashinfer::gemm
