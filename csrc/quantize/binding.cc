// The export of both modules that quantize to block-scaled formats.
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <string_view>

#include "csrc/quantize/problem.h"
#include "csrc/quantize/source_binding.h"

namespace flashinfer::quantize {
namespace {

constexpr DLDataType kRowCount{kDLInt, 32, 1};

// Takes the words that `flag` in flashinfer/env.py takes.
bool is_on(std::string_view name, std::string_view text) {
  std::string word;
  for (const unsigned char letter : text) {
    if (!std::isspace(letter)) word += std::tolower(letter);
  }
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  FLASHINFER_REQUIRE(word.empty() || word == "0" || word == "false" || word == "no" ||
                     word == "off")
      << name << " must be 0 or 1, not '" << text << "'";
  return false;
}

struct Switches {
  bool transformer_engine = false;
  bool four_over_six = false;
};

// FlashInfer reads these at every launch. One pass finds them in the time of a single getenv.
Switches read_switches() {
  Switches switches;
  for (char** each = environ; each && *each; ++each) {
    if (**each != 'F' && **each != 'T') continue;
    const std::string_view entry = *each, name = entry.substr(0, entry.find('='));
    if (name == "FLASHINFER_NVFP4_4OVER6") {
      switches.four_over_six = is_on(name, entry.substr(name.size() + 1));
    } else if (name == "FLASHINFER_DISABLE_FP4_QUANT_FAST_MATH" ||
               name == "TRTLLM_DISABLE_FP4_QUANT_FAST_MATH") {
      switches.transformer_engine |= is_on(name, entry.substr(name.size() + 1));
    }
  }
  return switches;
}

bool is_nvfp4(Format format) {
  return format == Format::kNvfp4 || format == Format::kNvfp4PerToken;
}

int block_size(Format format) { return is_nvfp4(format) ? 16 : 32; }

void describe_input(const Argument& input, bool batched, Problem& problem) {
  if (batched) {
    input.dtype({kFloat16, kBFloat16}).rank(3);
    problem.batch = {uint32_t(input.tensor.size(0)), uint32_t(input.tensor.size(1))};
  } else if (problem.format == Format::kNvfp4 || problem.format == Format::kMxfp4) {
    input.dtype({kFloat16, kBFloat16, kFloat32, kFloat8E4m3});
  } else {
    input.dtype({kFloat16, kBFloat16, kFloat32});
  }
  describe_source(input, block_size(problem.format), problem);
  FLASHINFER_REQUIRE(!problem.shuffle || problem.rows % 128 == 0)
      << "do_shuffle needs a multiple of 128 rows in " << input.name << ", not " << problem.rows;
}

// The rows of `values` may be longer than the input's.
void describe_results(const Argument& values, const Argument& scales, const Argument& input,
                      Problem& problem) {
  const int block = block_size(problem.format);
  const int per_byte = problem.format == Format::kMxfp8 ? 1 : 2;
  const int64_t rows = input.tensor.numel() / input.tensor.size(-1);
  values.dtype({kUInt8, kFloat8E4m3});
  TVM_FFI_ICHECK_GE(values.tensor.ndim(), 1);
  const int64_t cols = values.tensor.size(-1) * per_byte;
  FLASHINFER_REQUIRE(cols >= int64_t{problem.input_chunks} * kChunkSize && cols % block == 0)
      << values.name << " has rows that do not fit those of " << input.name;
  const int64_t matrices = std::max(problem.batch.size, 1u);
  const int64_t scale_count = matrices * scale_size(problem.layout, rows / matrices, cols / block);
  FLASHINFER_REQUIRE(scale_count * (block / kChunkSize) < int64_t{1} << 31)
      << input.name << " must have fewer than 2^35 elements, padding included";

  problem.output_chunks = cols / kChunkSize;
  problem.values = values.contiguous().aligned(16).numel(rows * cols / per_byte).data();
  scales.on_device_of(input)
      .dtype({kUInt8, kFloat8E4m3})
      .contiguous()
      .aligned(4)
      .numel(scale_count);
  problem.scales = scales.data<uint8_t>();
}

// A global scale of infinity is what `448 * 6 / amax` gives for a tensor of zeros.
void check_number(const char* name, double number, const Problem& problem) {
  const float global = problem.global.inverted ? 1.0f / problem.global.value : problem.global.value;
  FLASHINFER_REQUIRE(is_usable_scale(global) ||
                     (global > FLT_MAX && problem.format != Format::kNvfp4PerToken))
      << name << " must be a positive number in the range of float32, not " << number;
}

// `given` is a number or a tensor.
void describe_global(const char* name, AnyView given, const TensorView& x, bool batched,
                     Problem& problem) {
  GlobalScale& global = problem.global;
  if (const auto number = given.try_cast<double>()) {
    global.value = static_cast<float>(*number);
    return check_number(name, *number, problem);
  }
  const Argument scale(name, given.cast<TensorView>());
  const int64_t count = scale.tensor.numel();
  const int64_t parts = batched ? problem.batch.size : problem.rows;
  FLASHINFER_REQUIRE(count == 1 || count == parts)
      << name << " must have 1 element or one for each of " << parts
      << (batched ? " matrices" : " rows") << ", not " << count;
  // With as many rows as columns, only its shape tells a scale for each column apart.
  FLASHINFER_REQUIRE(scale.tensor.ndim() != x.ndim() || scale.tensor.size(-1) != x.size(-1))
      << name << " has the shape of one scale for each column, but only rows can have their own";
  global.data = scale.data<float>();
  global.per_row = count > 1;
}

// Gives a function of (input, global scale, values, scales[, token scales or a batch's row
// counts]), which returns whether the operands `are_readable`. The MX formats ignore the global
// scale.
Function bind(const std::string& options, int64_t layout) {
  Words words(options);
  const auto take = [&](const char* word) { return words.take(word); };
  Problem settings{};
  settings.format = take("mxfp8")       ? Format::kMxfp8
                    : take("mxfp4")     ? Format::kMxfp4
                    : take("per_token") ? Format::kNvfp4PerToken
                                        : Format::kNvfp4;
  settings.layout = static_cast<SfLayout>(layout);
  settings.shuffle = take("shuffled");
  settings.hardware_e2m1 = take("hardware_e2m1");
  settings.global.inverted = take("inverted");
  const bool pdl = !take("no_pdl"), ignores_4over6 = take("without_4over6"), is_a = take("named_a");
  const bool masked = take("masked"), batched = masked || take("batched");
  settings.gated = take("gated");
  words.check_all_taken();
  const bool nvfp4 = settings.format == Format::kNvfp4;
  FLASHINFER_REQUIRE(batched ? nvfp4 || settings.format == Format::kMxfp8
                             : nvfp4 || !settings.gated)
      << "no quantizer has the options '" << options << "'";
  FLASHINFER_REQUIRE(layout >= 0 && settings.layout <= SfLayout::kLinear)
      << "no layout has the number " << layout;
  const char* input_name = is_a ? "a" : "input";
  const char* global_name = is_a ? "a_global_sf" : "global_scale";

  return Function::FromPacked([=](PackedArgs arguments, Any* accepted) {
    const bool per_token = settings.format == Format::kNvfp4PerToken;
    TVM_FFI_ICHECK_EQ(arguments.size(), per_token || masked ? 5 : 4);
    const auto tensor = [&](int index, const char* name) {
      return Argument(name, arguments[index].cast<TensorView>());
    };
    const Argument input = tensor(0, input_name), values = tensor(2, "values");
    const bool readable = are_readable(input, arguments[1], values.tensor);
    *accepted = readable;
    if (!readable) return;

    Problem problem = settings;
    describe_input(input, batched, problem);
    describe_results(values, tensor(3, "scales"), input, problem);
    if (is_nvfp4(problem.format)) {
      const Switches switches = read_switches();
      problem.global.transformer_engine = switches.transformer_engine;
      FLASHINFER_REQUIRE(!switches.four_over_six || ignores_4over6)
          << "FLASHINFER_NVFP4_4OVER6 asks for a recipe that is not implemented; unset it, or "
             "pass nvfp4_4over6=None";
      describe_global(global_name, arguments[1], input.tensor, batched, problem);
    }
    if (masked) {
      const Argument mask = tensor(4, "mask");
      mask.on_device_of(input).dtype({kRowCount}).shape({problem.batch.size}).contiguous();
      problem.batch.row_counts = mask.data<int32_t>();
    }
    if (per_token) {
      const Argument tokens = tensor(4, "token_scales");
      tokens.on_device_of(input).dtype({kFloat32}).contiguous().numel(problem.rows);
      problem.token_scales = tokens.data<float>();
    }
    if (problem.rows == 0) return;
    const DeviceScope scope(input);
    check_cuda(launch_quantizer(problem, scope.stream(), pdl), "the quantizer's launch");
  });
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(bind, bind)

}  // namespace flashinfer::quantize
