// The export of both quantizer modules. Python binds a quantizer's settings once, since every
// argument of a call costs the host time, and then calls the launcher with tensors alone.
#include "csrc/common/binding.h"

#include <cstdlib>
#include <string_view>

#include "csrc/quantize/problem.h"

namespace flashinfer::quantize {
namespace {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Function;
using tvm::ffi::PackedArgs;

// The options, as flashinfer/quantization/options.py has them: a layout, a format, then flags.
constexpr int64_t kNoPdl = 1 << 4;
constexpr int64_t kInverted = 1 << 5;
constexpr int64_t kShuffled = 1 << 6;
constexpr int64_t kHardwareE2m1 = 1 << 7;
constexpr int64_t kNamedA = 1 << 8;

// Read at every launch, as FlashInfer does, and in C++ because that is cheaper.
bool transformer_engine_rounding() {
  constexpr const char* kName = "FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH";
  const char* text = std::getenv(kName);
  const std::string_view value = text ? text : "";
  FLASHINFER_REQUIRE(value.empty() || value == "0" || value == "1")
      << kName << " must be 0 or 1, not '" << value << "'";
  return value == "1";
}

bool is_nvfp4(Format format) {
  return format == Format::kNvfp4 || format == Format::kNvfp4PerToken;
}

int block_size(Format format) { return is_nvfp4(format) ? 16 : 32; }

bool are_together(const TensorView& one, const TensorView& other) {
  return one.device().device_type == other.device().device_type &&
         one.device().device_id == other.device().device_id;
}

// Whether the kernels can read the operands as they lie, on the device that holds `values`.
bool are_readable(const TensorView& x, AnyView global_scale, const TensorView& values) {
  const auto scale = global_scale.try_cast<TensorView>();
  if (!are_together(x, values) || (scale && !are_together(*scale, values))) return false;
  return x.IsContiguous() ||
         (x.ndim() == 2 && x.stride(1) == 1 && x.stride(0) * x.dtype().bits % 128 == 0);
}

void describe_input(const Argument& input, Problem& problem) {
  if (problem.format == Format::kNvfp4 || problem.format == Format::kMxfp4) {
    input.on_gpu().dtype({kFloat16, kBFloat16, kFloat8E4m3});
  } else {
    input.on_gpu().dtype({kFloat16, kBFloat16});
  }
  const TensorView& x = input.tensor;
  const int block = block_size(problem.format);
  FLASHINFER_REQUIRE(x.ndim() >= 1 && x.size(-1) > 0 && x.size(-1) % block == 0)
      << input.name << " must have rows of a positive multiple of " << block << " elements";
  const int64_t cols = x.size(-1);
  const int64_t rows = x.numel() / cols;
  FLASHINFER_REQUIRE(!problem.shuffle || rows % 128 == 0)
      << "do_shuffle needs a multiple of 128 rows in " << input.name << ", not " << rows;

  problem.row_stride_bytes = (x.IsContiguous() ? cols : x.stride(0)) * (x.dtype().bits / 8);
  problem.input = input.aligned(16).data();
  problem.input_type = x.dtype() == kFloat16    ? InputType::kFloat16
                       : x.dtype() == kBFloat16 ? InputType::kBFloat16
                                                : InputType::kE4m3;
  problem.rows = rows;
  problem.input_chunks = cols / kChunkSize;
}

// The rows of `values` may be longer than the input's.
void describe_results(const Argument& values, const Argument& scales, const Argument& input,
                      Problem& problem) {
  const int block = block_size(problem.format);
  const int per_byte = problem.format == Format::kMxfp8 ? 1 : 2;
  const int64_t rows = input.tensor.numel() / input.tensor.size(-1);
  values.dtype({kUInt8, kFloat8E4m3}).rank(input.tensor.ndim());
  const int64_t cols = values.tensor.size(-1) * per_byte;
  FLASHINFER_REQUIRE(cols >= input.tensor.size(-1) && cols % block == 0)
      << values.name << " has rows that do not fit those of " << input.name;
  const int64_t scale_count = scale_size(problem.layout, rows, cols / block);
  FLASHINFER_REQUIRE(scale_count * (block / kChunkSize) < int64_t{1} << 31)
      << input.name << " must have fewer than 2^35 elements, padding included";

  problem.output_chunks = cols / kChunkSize;
  problem.values = values.contiguous().aligned(16).numel(rows * cols / per_byte).data();
  scales.on_device_of(input).dtype({kUInt8}).contiguous().aligned(4).numel(scale_count);
  problem.scales = scales.data<uint8_t>();
}

// `given` is a number or a tensor.
void describe_global(const char* name, AnyView given, Problem& problem) {
  GlobalScale& global = problem.global;
  global.transformer_engine = transformer_engine_rounding();
  if (const auto number = given.try_cast<double>()) {
    global.value = static_cast<float>(*number);
    return;
  }
  const Argument scale(name, given.cast<TensorView>());
  const int64_t count = scale.dtype({kFloat32}).contiguous().tensor.numel();
  FLASHINFER_REQUIRE(count == 1 || count == problem.rows)
      << name << " must have 1 element or one for each of " << problem.rows << " rows, not "
      << count;
  global.data = scale.data<float>();
  global.per_row = count > 1;
}

// Gives a function of (input, global scale, values, scales[, token scales]). It returns false and
// does nothing unless the operands `are_readable`, which spares Python that test on every call.
// The MX formats ignore the global scale.
Function bind(int64_t options) {
  Problem settings{};
  settings.layout = static_cast<SfLayout>(options & 3);
  settings.format = static_cast<Format>(options >> 2 & 3);
  settings.shuffle = options & kShuffled;
  settings.hardware_e2m1 = options & kHardwareE2m1;
  settings.global.inverted = options & kInverted;
  FLASHINFER_REQUIRE(settings.layout <= SfLayout::kLinear) << "options name no layout: " << options;
  const char* input_name = options & kNamedA ? "a" : "input";
  const char* global_name = options & kNamedA ? "a_global_sf" : "global_scale";

  return Function::FromPacked([=](PackedArgs arguments, Any* accepted) {
    const bool per_token = settings.format == Format::kNvfp4PerToken;
    TVM_FFI_ICHECK_EQ(arguments.size(), per_token ? 5 : 4);
    const auto tensor = [&](int index, const char* name) {
      return Argument(name, arguments[index].cast<TensorView>());
    };
    const Argument input = tensor(0, input_name), values = tensor(2, "values");
    const bool readable = are_readable(input.tensor, arguments[1], values.tensor);
    *accepted = readable;
    if (!readable) return;

    Problem problem = settings;
    describe_input(input, problem);
    describe_results(values, tensor(3, "scales"), input, problem);
    if (is_nvfp4(problem.format)) describe_global(global_name, arguments[1], problem);
    if (per_token) {
      const Argument tokens = tensor(4, "token_scales");
      tokens.on_device_of(input).dtype({kFloat32}).contiguous().numel(problem.rows);
      problem.token_scales = tokens.data<float>();
    }
    if (problem.rows == 0) return;
    const DeviceScope scope(input);
    const bool pdl = !(options & kNoPdl);
    check_cuda(launch_quantizer(problem, scope.stream(), pdl), "the quantizer's launch");
  });
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(bind, bind)

}  // namespace flashinfer::quantize
