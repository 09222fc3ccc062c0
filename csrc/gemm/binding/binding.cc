// The exports of every GEMM module. Python asks each module what it offers for a call, chooses, and
// keeps the launcher that `bind` returns for later calls of the same kind.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/string.h>

#include <array>

#include "csrc/gemm/binding/call.h"

namespace flashinfer::gemm {
namespace {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Array;
using tvm::ffi::Function;

Call parse(const AnyView* slots, size_t count) {
  TVM_FFI_ICHECK_EQ(count, static_cast<size_t>(kCallSlots));
  return parse_call(slots);
}

Device device_of(const Call& call) {
  Device device;
  check_cuda(describe_device(call.a.tensor.device().device_id, &device), "describing the GPU");
  return device;
}

// All that a choice of tactic may depend on. Calls that agree here get the same tactic, whichever
// came first, and so the same bits.
auto kind_of(const Call& call) {
  const auto alignment = [](const void* pointer) -> int64_t {
    return pointer ? reinterpret_cast<uintptr_t>(pointer) % 16 : -1;
  };
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  const Problem& p = call.problem;
  // clang-format off
  return std::array<int64_t, 34>{
      call.a.tensor.device().device_id, number(p.format), p.batch, p.m, p.n, p.k,
      p.a.row_stride, p.a.batch_stride, number(p.a.type),
      alignment(p.a.scales), p.a.scale_rows_log2, p.a.scale_row_stride, p.a.scale_k_stride,
      p.b.row_stride, p.b.batch_stride, number(p.b.type),
      alignment(p.b.scales), p.b.scale_rows_log2, p.b.scale_row_stride, p.b.scale_k_stride,
      number(p.b_layout), p.a_scales_8x4, p.batch_invariant,
      alignment(p.a.data), alignment(p.b.data),
      p.epilogue.tensor_scales[0] != nullptr, p.epilogue.tensor_scales[1] != nullptr,
      p.epilogue.row_scales != nullptr, p.epilogue.column_scales != nullptr, alignment(p.epilogue.bias),
      alignment(p.out), number(p.epilogue.out_type), p.out_row_stride, p.out_batch_stride};
  // clang-format on
}

Array<tvm::ffi::String> names_of_tactics() {
  Array<tvm::ffi::String> names;
  for (const Tactic& tactic : module_tactics()) names.push_back(tactic.name);
  return names;
}

// offer(call) gives the default tactic's index or kNoTactic, then for each tactic the bytes of
// workspace that it needs or -1 if it does not support the call. An empty result needs no kernel,
// and gives an empty list.
void make_offer(const AnyView* slots, int32_t count, Any* result) {
  const Call call = parse(slots, count);
  const Problem& problem = call.problem;
  Array<int64_t> offer;
  if (problem.batch > 0 && problem.m > 0 && problem.n > 0) {
    const Device device = device_of(call);
    offer.push_back(default_tactic(problem, device));
    for (const Tactic& tactic : module_tactics()) {
      offer.push_back(tactic.supports(problem, device)
                          ? static_cast<int64_t>(tactic.workspace_bytes(problem, device))
                          : -1);
    }
  }
  *result = offer;
}

// bind(index, call) gives a function of a call. It launches that tactic and returns true if the
// call is of the same kind as this one, and returns false otherwise. This call decides on PDL.
void bind_tactic(const AnyView* arguments, int32_t count, Any* result) {
  const Call first = parse(arguments + 1, count - 1);
  const Tactic* tactic = &module_tactics().at(arguments[0].cast<size_t>());
  const Device device = device_of(first);
  FLASHINFER_REQUIRE(tactic->supports(first.problem, device))
      << "tactic " << tactic->name << " does not support this call";
  const int64_t workspace_bytes = tactic->workspace_bytes(first.problem, device);

  *result = Function::FromPacked([=, kind = kind_of(first), pdl = first.pdl](
                                     const AnyView* slots, int32_t slot_count, Any* launched) {
    const Call call = parse(slots, slot_count);
    const bool same_kind = kind_of(call) == kind;
    *launched = same_kind;
    if (!same_kind) return;

    const DeviceScope scope(call.a);
    // PyTorch's allocator orders the reuse of this memory on the stream, also in a graph.
    tvm::ffi::Tensor workspace;
    if (workspace_bytes > 0) {
      workspace = tvm::ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {&workspace_bytes, 1},
                                                 kUInt8, call.a.tensor.device());
    }
    const LaunchContext context{scope.stream(),
                                workspace_bytes > 0 ? workspace.data_ptr() : nullptr, pdl};
    check_cuda(tactic->launch(call.problem, device, context), tactic->name);
  });
}

// Exports a function that reads its arguments itself, so that it can name the one it refuses.
template <void (*Body)(const AnyView*, int32_t, Any*)>
int guarded(const TVMFFIAny* arguments, int32_t count, TVMFFIAny* result) {
  TVM_FFI_SAFE_CALL_BEGIN();
  Body(reinterpret_cast<const AnyView*>(arguments), count, reinterpret_cast<Any*>(result));
  TVM_FFI_SAFE_CALL_END();
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(tactic_names, names_of_tactics);

extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi_offer(void*, const TVMFFIAny* arguments, int32_t count,
                                                  TVMFFIAny* result) {
  return guarded<make_offer>(arguments, count, result);
}

extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi_bind(void*, const TVMFFIAny* arguments, int32_t count,
                                                 TVMFFIAny* result) {
  return guarded<bind_tactic>(arguments, count, result);
}

}  // namespace flashinfer::gemm
