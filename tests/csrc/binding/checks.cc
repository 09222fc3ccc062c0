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

// parse(call..., names) gives some fields of the Problem.
Function parse() {
  return Function::FromPacked([](PackedArgs call, Any* result) {
    const DescribedCall moved(call.data());
    const CallKind kind(moved.call);
    const Problem p = kind.problem_of(moved.slots);
    *result = tvm::ffi::Map<tvm::ffi::String, Any>{
        {"batch", p.batch},
        {"m", p.m},
        {"n", p.n},
        {"k", p.k},
        {"a_scale_row_stride", p.a.scale_row_stride},
        {"a_scale_k_stride", p.a.scale_k_stride},
        {"b_scale_row_stride", p.b.scale_row_stride},
        {"b_scale_k_stride", p.b.scale_k_stride},
        {"a_row_stride", p.a.row_stride},
        {"b_batch_stride", p.b.batch_stride},
        {"b_scale_batch_stride", p.b.scale_batch_stride},
        {"b_scale_rows_log2", p.b.scale_rows_log2},
        {"tensor_scale_stride", p.epilogue.tensor_scale_strides[0]},
        {"column_scale_stride", p.epilogue.column_scale_stride},
        {"bias_stride", p.epilogue.bias_stride},
        {"factor", p.epilogue.factor},
        {"row_scales", p.epilogue.row_scales != nullptr},
        {"bias", p.epilogue.bias != nullptr},
        {"batch_invariant", p.batch_invariant},
    };
  });
}

// addresses(call..., names, later call...) gives the later call's pointers, if it is of that
// kind.
Function addresses() {
  return Function::FromPacked([](PackedArgs calls, Any* result) {
    const DescribedCall first(calls.data()), later(calls.data() + kCallSlots + 2);
    const CallKind kind(first.call);
    if (!kind.includes(later.slots)) return;
    const Problem p = kind.problem_of(later.slots);
    tvm::ffi::Array<int64_t> pointers;
    for (const void* pointer :
         std::initializer_list<const void*>{p.out, p.a.data, p.b.data, p.a.scales, p.b.scales,
                                            p.epilogue.tensor_scales[0], p.epilogue.bias}) {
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
