// The GEMMs' argument checks without a kernel behind them. CPU tensors stand in for CUDA ones.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/string.h>

#include "csrc/gemm/binding/call.h"
#include "csrc/gemm/binding/overlap.h"

namespace flashinfer::gemm {
namespace {

using tvm::ffi::Any;
using tvm::ffi::AnyView;
using tvm::ffi::Function;
using tvm::ffi::PackedArgs;

class OnGpu {
 public:
  explicit OnGpu(const AnyView* given) {
    for (int slot = 0; slot < kCallSlots; ++slot) {
      slots[slot] = given[slot];
      if (const auto tensor = given[slot].try_cast<DLTensor*>(); tensor && *tensor) {
        tensors_[slot] = **tensor;
        tensors_[slot].device = {kDLCUDA, 0};
        slots[slot] = &tensors_[slot];
      }
    }
  }

  AnyView slots[kCallSlots];

 private:
  DLTensor tensors_[kCallSlots];
};

// parse(call..., options) gives some fields of the Problem.
Function parse() {
  return Function::FromPacked([](PackedArgs call, Any* result) {
    const OnGpu moved(call.data());
    const CallKind kind(moved.slots, parse_options(call[kCallSlots].cast<std::string>()));
    const Problem p = kind.problem_of(moved.slots);
    *result = tvm::ffi::Map<tvm::ffi::String, Any>{
        {"m", p.m},
        {"n", p.n},
        {"k", p.k},
        {"a_scale_row_stride", p.a.scale_row_stride},
        {"a_scale_k_stride", p.a.scale_k_stride},
        {"b_scale_row_stride", p.b.scale_row_stride},
        {"b_scale_k_stride", p.b.scale_k_stride},
        {"factor", p.epilogue.factor},
        {"row_scales", p.epilogue.row_scales != nullptr},
        {"bias", p.epilogue.bias != nullptr},
        {"batch_invariant", p.batch_invariant},
    };
  });
}

// addresses(call..., options, later call...) gives the later call's pointers, if it is of that
// kind.
Function addresses() {
  return Function::FromPacked([](PackedArgs calls, Any* result) {
    const OnGpu first(calls.data()), later(calls.data() + kCallSlots + 1);
    const CallKind kind(first.slots, parse_options(calls[kCallSlots].cast<std::string>()));
    if (!kind.includes(later.slots)) return;
    const Problem p = kind.problem_of(later.slots);
    tvm::ffi::Array<int64_t> pointers;
    for (const void* pointer :
         std::initializer_list<const void*>{p.a.data, p.b.data, p.a.scales, p.b.scales,
                                            p.epilogue.tensor_scales[0], p.epilogue.bias, p.out}) {
      pointers.push_back(reinterpret_cast<int64_t>(pointer));
    }
    *result = pointers;
  });
}

void disjoint(TensorView out, TensorView input) {
  require_disjoint({"out", out}, {"input", input});
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(get_parse, parse);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(get_addresses, addresses);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(require_disjoint, disjoint);

}  // namespace flashinfer::gemm
