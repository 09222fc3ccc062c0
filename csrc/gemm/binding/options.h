// What an operator says about a call besides its tensors. Python sends it as words, such as
// "mm_nvfp4 shuffled": the operator's name and then any of the flags. They are read once for each
// kind of call, so there is no code for them to agree on.
#pragma once

#include <string>

#include "csrc/gemm/operand.h"

namespace flashinfer::gemm {

struct Options {
  Format format = Format::kFp8;
  bool batched = false;  // the operands and the result have a leading dimension

  bool shuffled = false;  // the weights' rows are in TensorRT-LLM's order
  bool a_scale_8x4 = false;
  bool a_scale_per_128_rows = false;
  bool b_scale_per_128_rows = false;
  bool scales_mn = false;      // scale_major_mode="MN"
  bool scales_trtllm = false;  // the groupwise scales are stored as TensorRT-LLM stores them
  bool batch_invariant = false;
  bool no_pdl = false;
  bool pooled_workspace = false;  // see workspace.h
};

// Raises ValueError for a word that it does not know.
Options parse_options(const std::string& words);

}  // namespace flashinfer::gemm
