// The exports of the fp4_quantization module. The `*_name` parameters give the names that the
// calling Python function has for its arguments.
#include <cstdlib>
#include <string_view>

#include "csrc/quantize/arguments.h"

namespace flashinfer::quantize {
namespace {

using tvm::ffi::String;

// Read at every launch, as FlashInfer does, and in C++ because that is cheaper.
bool transformer_engine_rounding() {
  constexpr const char* kName = "FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH";
  const char* text = std::getenv(kName);
  const std::string_view value = text ? text : "";
  FLASHINFER_REQUIRE(value.empty() || value == "0" || value == "1")
      << kName << " must be 0 or 1, not '" << value << "'";
  return value == "1";
}

// Without a `global` tensor the global scale is `global_value`. With `token_scales`, each row gets
// a global scale of its own and the given one is the inverse of the range that rows are scaled to.
void nvfp4_quantize(bool hardware_e2m1, TensorView x, Optional<TensorView> global,
                    double global_value, TensorView values, TensorView scales,
                    Optional<TensorView> token_scales, int64_t layout, bool inverted, bool shuffle,
                    bool pdl, const String& input_name, const String& global_name) {
  const Argument input(input_name.c_str(), x);
  input.on_gpu().dtype({kFloat16, kBFloat16, kFloat8E4m3});
  Problem problem = describe(input, {"values", values}, {"scales", scales}, layout, 16, 2);
  FLASHINFER_REQUIRE(!shuffle || problem.rows % 128 == 0)
      << "do_shuffle needs a multiple of 128 rows in " << input.name << ", not " << problem.rows;
  problem.shuffle = shuffle;
  problem.hardware_e2m1 = hardware_e2m1;
  problem.global.value = static_cast<float>(global_value);
  problem.global.inverted = inverted;
  problem.global.transformer_engine = transformer_engine_rounding();
  if (global.has_value()) {
    const Argument scale(global_name.c_str(), global.value());
    const int64_t count = scale.on_device_of(input).dtype({kFloat32}).contiguous().tensor.numel();
    FLASHINFER_REQUIRE(count == 1 || count == problem.rows)
        << scale.name << " must have 1 element or one for each of " << problem.rows << " rows, not "
        << count;
    problem.global.data = scale.data<float>();
    problem.global.per_row = count > 1;
  }
  if (token_scales.has_value()) {
    input.dtype({kFloat16, kBFloat16});
    const Argument tokens("token_scales", token_scales.value());
    tokens.on_device_of(input).dtype({kFloat32}).contiguous().numel(problem.rows);
    problem.token_scales = tokens.data<float>();
  }
  run(token_scales.has_value() ? nvfp4_per_token : nvfp4, input, problem, pdl);
}

void mxfp4_quantize(bool hardware_e2m1, TensorView x, TensorView values, TensorView scales,
                    int64_t layout, bool pdl, const String& input_name) {
  const Argument input(input_name.c_str(), x);
  input.on_gpu().dtype({kFloat16, kBFloat16, kFloat8E4m3});
  Problem problem = describe(input, {"values", values}, {"scales", scales}, layout, 32, 2);
  problem.hardware_e2m1 = hardware_e2m1;
  run(mxfp4, input, problem, pdl);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(nvfp4_quantize, nvfp4_quantize)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(mxfp4_quantize, mxfp4_quantize)

}  // namespace flashinfer::quantize
