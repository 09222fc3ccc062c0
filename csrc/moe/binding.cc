// The exports of the expert layer's module. flashinfer/moe calls them with tensors of its own.
#include <tvm/ffi/optional.h>

#include "csrc/moe/choices.h"
#include "csrc/moe/kernels.h"

namespace flashinfer::moe {
namespace {

int32_t* indices(const char* name, TensorView tensor, const Argument& ids, int64_t count) {
  return Argument(name, tensor)
      .on_device_of(ids)
      .dtype({kInt32})
      .numel(count)
      .contiguous()
      .data<int32_t>();
}

// Returns whether the rows are fp16.
bool check_rows(const Argument& rows, int64_t width_multiple) {
  rows.on_gpu().dtype({kBFloat16, kFloat16}).rank(2).contiguous().aligned(16);
  FLASHINFER_REQUIRE(rows.tensor.numel() > 0 && rows.tensor.size(0) <= INT32_MAX &&
                     rows.tensor.size(1) % width_multiple == 0 && rows.tensor.size(1) < 1 << 25)
      << rows.name << " must have rows of a multiple of " << width_multiple
      << " values, below 2^25";
  return rows.tensor.dtype() == kFloat16;
}

void sort_choices(TensorView topk_ids, int64_t first_expert, TensorView offsets, TensorView rows,
                  TensorView tokens, bool pdl) {
  const Argument ids("topk_ids", topk_ids);
  const int64_t experts = offsets.numel() - 1, count = topk_ids.numel();
  FLASHINFER_REQUIRE(0 < experts && experts <= kMaxExperts)
      << "there must be from 1 to " << kMaxExperts << " experts";
  const Sorting sorting = {
      choices_of(ids, first_expert, experts), indices("offsets", offsets, ids, experts + 1),
      indices("rows", rows, ids, count), indices("tokens", tokens, ids, count)};
  const DeviceScope scope(ids);
  check_cuda(sort(sorting, {scope.stream(), pdl}), "sorting by expert");
}

void activate_in_place(TensorView gate_up, float alpha, float limit, float up_offset, bool pdl) {
  const Argument rows("gate_up", gate_up);
  const bool is_fp16 = check_rows(rows, 16);
  const Gating gating = {rows.data(),
                         is_fp16,
                         static_cast<int32_t>(gate_up.size(0)),
                         static_cast<int32_t>(gate_up.size(1) / 2),
                         {alpha, limit, up_offset}};
  const DeviceScope scope(rows);
  check_cuda(activate(gating, {scope.stream(), pdl}), "the activation");
}

void combine_outputs(TensorView topk_ids, int64_t first_expert, int64_t experts,
                     tvm::ffi::Optional<TensorView> rows, TensorView topk_weights,
                     TensorView of_experts, TensorView result, bool pdl) {
  const Argument ids("topk_ids", topk_ids), weights("topk_weights", topk_weights),
      outputs("outputs", of_experts), sums("out", result);
  const Choices choices = choices_of(ids, first_expert, experts);
  const bool is_fp16 = check_rows(sums.on_device_of(ids), 8);
  const int32_t width = result.size(1);
  sums.shape({topk_ids.size(0), width});
  outputs.on_device_of(ids)
      .dtype({result.dtype()})
      .shape({choices.count, width})
      .contiguous()
      .aligned(16);
  weights.on_device_of(ids)
      .dtype({kFloat32, kFloat16, kBFloat16})
      .numel(choices.count)
      .contiguous();
  const DLDataType type = topk_weights.dtype();
  const Combination combination = {
      choices,
      rows.has_value() ? indices("rows", rows.value(), ids, choices.count) : nullptr,
      weights.data(),
      type == kFloat32   ? FloatType::kFp32
      : type == kFloat16 ? FloatType::kFp16
                         : FloatType::kBf16,
      outputs.data(),
      sums.data(),
      is_fp16,
      width};
  const DeviceScope scope(ids);
  check_cuda(combine(combination, {scope.stream(), pdl}), "adding up the experts' outputs");
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(sort, sort_choices);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(activate, activate_in_place);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(combine, combine_outputs);

}  // namespace flashinfer::moe
