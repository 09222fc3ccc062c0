// The export through which the expert layer runs a grouped GEMM with a `Fusion`.
#include <tvm/ffi/optional.h>

#include "csrc/gemm/binding/call.h"
#include "csrc/gemm/binding/workspace.h"
#include "csrc/gemm/hopper/grouped/plan.h"
#include "csrc/moe/choices.h"

namespace flashinfer::gemm::hopper::grouped {
namespace {

using tvm::ffi::AnyView;

// These follow the call and its names. kAlphaOfGate is None without an activation.
enum Extra { kIds, kFirstExpert, kTokenScales, kAlphaOfGate, kLimit, kUpOffset, kExtras };

Fusion fusion_of(const AnyView* extras, const Argument& a, const Problem& p) {
  Fusion fusion;
  const int64_t tokens = p.groups.a_rows ? p.groups.a_row_count : p.m;
  if (extras[kIds] != nullptr) {
    const Argument ids("topk_ids", extras[kIds].cast<TensorView>());
    fusion.choices = moe::choices_of(ids.on_device_of(a).numel(p.m),
                                     extras[kFirstExpert].cast<int64_t>(), p.batch);
    fusion.gathers = p.groups.a_rows;
    if (fusion.gathers) ids.shape({tokens, fusion.choices.top_k.value()});
  }
  if (extras[kTokenScales] != nullptr) {
    const Argument scales("token scales", extras[kTokenScales].cast<TensorView>());
    fusion.token_scales =
        scales.on_device_of(a).dtype({kFloat32}).numel(tokens).contiguous().data<float>();
  }
  if (extras[kAlphaOfGate] != nullptr) {
    fusion.gated = true;
    fusion.activation = {extras[kAlphaOfGate].cast<float>(), extras[kLimit].cast<float>(),
                         extras[kUpOffset].cast<float>()};
  }
  // The gated projection comes first, and the other follows it.
  fusion.groups = fusion.gated ? GroupAge::kNew : GroupAge::kOld;
  return fusion;
}

void project(const AnyView* call, int32_t count) {
  TVM_FFI_ICHECK_EQ(count, kCallSlots + 2 + kExtras);
  const CallKind kind(call);
  const Problem p = kind.problem_of(call + 1);
  const Fusion fusion = fusion_of(call + kCallSlots + 2, {"a", call[1 + kA].cast<TensorView>()}, p);
  Device device;
  check_cuda(describe_device(kind.device(), &device), "describing the GPU");
  const std::optional<Plan> plan =
      p.m > 0 ? plan_for(p, fusion, device, fusion.choices.ids ? Block::kSmall : block_for(p))
              : std::nullopt;
  FLASHINFER_REQUIRE(plan) << "the fused kernel does not support this projection";
  const DeviceScope scope(device.ordinal);
  const Workspace workspace(workspace_bytes(p, *plan), device.ordinal, scope.stream(), true);
  check_cuda(
      run(p, fusion, device, *plan, {scope.stream(), workspace.data(), !kind.options().no_pdl}),
      "the experts' projection");
}

}  // namespace

extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi_project(void*, const TVMFFIAny* arguments,
                                                    int32_t count, TVMFFIAny*) {
  TVM_FFI_SAFE_CALL_BEGIN();
  project(reinterpret_cast<const AnyView*>(arguments), count);
  TVM_FFI_SAFE_CALL_END();
}

}  // namespace flashinfer::gemm::hopper::grouped
