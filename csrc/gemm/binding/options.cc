#include "csrc/gemm/binding/options.h"

#include <sstream>
#include <string_view>
#include <utility>

#include "csrc/common/binding.h"

namespace flashinfer::gemm {
namespace {

constexpr std::pair<std::string_view, Options> kOperators[] = {
    {"mm_fp8", {Format::kFp8}},
    {"bmm_fp8", {Format::kFp8, true}},
    {"mm_fp8_groupwise", {Format::kFp8Groupwise}},
    {"mm_mxfp8", {Format::kMxfp8}},
    {"mm_nvfp4", {Format::kNvfp4}},
    {"mm_mxfp4", {Format::kMxfp4}},
    {"mm_bf16_fp4", {Format::kBf16Nvfp4}},
};

constexpr std::pair<std::string_view, bool Options::*> kFlags[] = {
    {"shuffled", &Options::shuffled},
    {"a_scale_8x4", &Options::a_scale_8x4},
    {"a_scale_per_128_rows", &Options::a_scale_per_128_rows},
    {"b_scale_per_128_rows", &Options::b_scale_per_128_rows},
    {"scales_mn", &Options::scales_mn},
    {"scales_trtllm", &Options::scales_trtllm},
    {"batch_invariant", &Options::batch_invariant},
    {"no_pdl", &Options::no_pdl},
    {"pooled_workspace", &Options::pooled_workspace},
};

template <class Table>
auto look_up(const Table& table, const std::string& word) {
  for (const auto& [name, value] : table) {
    if (name == word) return value;
  }
  FLASHINFER_RAISE(ValueError) << "options has the unknown word '" << word << "'";
}

}  // namespace

Options parse_options(const std::string& words) {
  std::istringstream stream(words);
  std::string word;
  stream >> word;
  Options options = look_up(kOperators, word);
  while (stream >> word) options.*look_up(kFlags, word) = true;
  return options;
}

}  // namespace flashinfer::gemm
