#include "csrc/gemm/binding/options.h"

#include <sstream>

#include "csrc/common/binding.h"

namespace flashinfer::gemm {
namespace {

bool& flag_of(Options& options, const std::string& word) {
#define FLASHINFER_FLAG(name) \
  if (word == #name) return options.name;
  FLASHINFER_FLAGS(FLASHINFER_FLAG)
#undef FLASHINFER_FLAG
  FLASHINFER_RAISE(ValueError) << "options has the unknown word '" << word << "'";
}

}  // namespace

Format parse_format(const std::string& name) {
  std::string known;
  for (int index = 0; index < kFormatCount; ++index) {
    const char* const candidate = traits_of(Format{index}).name;
    if (name == candidate) return Format{index};
    known += (index ? ", " : "") + std::string(candidate);
  }
  FLASHINFER_RAISE(ValueError) << "format must be one of " << known << ", not '" << name << "'";
}

Options parse_options(const std::string& words) {
  std::istringstream stream(words);
  std::string operator_name, word;
  stream >> operator_name >> word;
  Options options{parse_format(word)};
  while (stream >> word) {
    // Python has sized the result by "n=...", and the result's size is what counts here.
    if (word.rfind("n=", 0) != 0) flag_of(options, word) = true;
  }
  return options;
}

}  // namespace flashinfer::gemm
