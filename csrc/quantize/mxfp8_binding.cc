// The export of the mxfp8_quantization module.
#include "csrc/quantize/arguments.h"

namespace flashinfer::quantize {
namespace {

void mxfp8_quantize(TensorView x, TensorView values, TensorView scales, int64_t layout, bool pdl) {
  const Argument input("input", x);
  input.on_gpu().dtype({kFloat16, kBFloat16});
  run(mxfp8, input, describe(input, {"values", values}, {"scales", scales}, layout, 32, 1), pdl);
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(mxfp8_quantize, mxfp8_quantize)

}  // namespace flashinfer::quantize
