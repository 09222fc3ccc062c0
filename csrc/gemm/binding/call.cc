#include "csrc/gemm/binding/call.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "csrc/gemm/binding/layout_checks.h"
#include "csrc/gemm/binding/overlap.h"
#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm {
namespace {

using tvm::ffi::AnyView;

constexpr int kWeightBlock = 128;  // the columns in a block of prepared FP8 weights
constexpr int kShuffleRows = 32;

Argument read_tensor(AnyView slot, const char* name) {
  const auto tensor = slot.try_cast<TensorView>();
  FLASHINFER_REQUIRE(tensor.has_value()) << name << " must be a tensor, not " << slot.GetTypeKey();
  return {name, *tensor};
}

int32_t checked_extent(const Argument& source, const char* name, int64_t size, int multiple = 1) {
  FLASHINFER_REQUIRE(size % multiple == 0) << source.name << " has " << name << " = " << size
                                           << ", which is not a multiple of " << multiple;
  FLASHINFER_REQUIRE(size <= std::numeric_limits<int32_t>::max())
      << source.name << " has " << name << " = " << size << ", which is not below 2^31";
  return static_cast<int32_t>(size);
}

// A subclass that wraps other tensors, such as DTensor, has a shape but no address.
char* address_of(const Argument& argument, int64_t bytes) {
  FLASHINFER_REQUIRE(argument.tensor.data_ptr() || bytes == 0)
      << argument.name << " has no memory of its own; pass a plain tensor";
  return argument.data<char>();
}

// Gives `visit` each fact of a CallKind, until it returns false.
template <class Visit>
bool all_facts(const AnyView* slots, Visit visit) {
  for (int slot = 0; slot < kCallSlots; ++slot) {
    if (!visit(slots[slot].type_index())) return false;
    const auto tensor = slots[slot].try_cast<TensorView>();
    if (!tensor) continue;
    const DLDataType dtype = tensor->dtype();
    const uintptr_t address = reinterpret_cast<uintptr_t>(Argument("", *tensor).data());
    if (!(visit(tensor->device().device_type) && visit(tensor->device().device_id) &&
          visit(dtype.code << 24 | dtype.bits << 16 | dtype.lanes) && visit(address % 16) &&
          visit(tensor->ndim()))) {
      return false;
    }
    for (int dim = 0; dim < tensor->ndim(); ++dim) {
      if (!visit(tensor->size(dim)) || !visit(tensor->stride(dim))) return false;
    }
  }
  return true;
}

}  // namespace

class CallKind::Parser {
 public:
  Parser(const AnyView* slots, const Options& options, CallKind& kind)
      : slots_(slots),
        options_(options),
        kind_(kind),
        p_(kind.problem_),
        tokens_(tokens_of(options.format)),
        weights_(weights_of(options.format)),
        out_(read_tensor(slots[kOut], "out").on_gpu()),
        a_(input(kA, options.batched ? "A" : "a", &p_.a.data)),
        b_(input(kB, options.batched ? "B" : "b", &p_.b.data)) {}

  void parse() {
    p_.format = options_.format;
    p_.batch_invariant = options_.batch_invariant;
    read_tokens();
    weights_.packing == Packing::kTiles ? read_packed_weights() : read_weights();
    if (tokens_.scale == ScaleType::kFloat) read_group_scales();
    if (tokens_.has_swizzled_scales()) read_swizzled_scales();
    read_epilogue();
    read_output(out_, &p_);
    kind_.out_bytes_ = span_of(out_);
    kind_.device_ = out_.tensor.device().device_id;
  }

 private:
  bool is_given(CallSlot slot) const { return slots_[slot].type_index() != kTVMFFINone; }

  // Reads a tensor, and notes that its address belongs in that field of the problem.
  template <typename T>
  Argument input(CallSlot slot, const char* name, const T** field) {
    const Argument argument = read_tensor(slots_[slot], name).on_device_of(out_);
    const size_t offset = reinterpret_cast<char*>(field) - reinterpret_cast<char*>(&p_);
    kind_.tensors_.push_back({slot, name, offset, span_of(argument)});
    return argument;
  }

  void read_tokens() {
    p_.a.type = read_value_type(a_, tokens_);
    const int k_dim = a_.tensor.ndim() - 1;
    if (options_.batched) p_.batch = checked_extent(a_, "a batch", a_.tensor.size(0));
    p_.m = checked_extent(a_, "M", a_.tensor.size(k_dim - 1));
    p_.k = checked_extent(a_, "K", a_.tensor.size(k_dim) * (tokens_.bits == 4 ? 2 : 1),
                          has_blocked_weights() ? kWeightBlock : k_multiple(p_.format));
    FLASHINFER_REQUIRE(p_.k > 0) << a_.name << " has K = 0";
    read_values(a_, k_dim - 1, k_dim, &p_.a);
  }

  bool has_blocked_weights() const {
    return options_.shuffled && weights_.scale == ScaleType::kNone;
  }

  void read_weights() {
    p_.b.type = read_value_type(b_, weights_);
    p_.n = checked_extent(b_, "N", out_.tensor.size(-1), options_.shuffled ? kShuffleRows : 1);
    if (has_blocked_weights()) {
      p_.b_layout = WeightLayout::kShuffledBlocked;
      p_.b.row_stride = kWeightBlock;
      b_.shape({p_.k / kWeightBlock, p_.n, kWeightBlock}).contiguous().aligned(kOperandAlignment);
      return;
    }
    if (options_.shuffled) p_.b_layout = WeightLayout::kShuffled;

    // FlashInfer's batched and block-scaled operators take [K, N], and its others [N, K].
    const int last = a_.tensor.ndim() - 1;
    const bool transposed = options_.batched || weights_.has_swizzled_scales();
    const int k_dim = transposed ? last - 1 : last, n_dim = transposed ? last : last - 1;
    FLASHINFER_REQUIRE(b_.tensor.size(k_dim) == a_.tensor.size(last))
        << b_.name << " must have size " << a_.tensor.size(last) << " in dimension " << k_dim
        << " to match the K of " << a_.name << ", not " << b_.tensor.size(k_dim);
    if (options_.batched) b_.shape({p_.batch, p_.k, p_.n});
    read_values(b_, n_dim, k_dim, &p_.b);
  }

  void read_packed_weights() {
    const Argument scales = input(kBScale, "b_descale", &p_.b.scales);
    p_.n = checked_extent(b_, "N", out_.tensor.size(-1));
    require_packed_k(scales, p_.k);
    check_packed_tiles(b_, p_.n, p_.k, kPackedTileValueBytes);
    check_packed_tiles(scales, p_.n, p_.k, kPackedTileScaleBytes);
  }

  void read_group_scales() {
    const int64_t groups = ceil_div(int64_t{p_.k}, tokens_.block);
    const GroupScales a(input(kAScale, "a_scale", &p_.a.scales), p_.m, groups,
                        options_.a_scale_per_128_rows);
    const GroupScales b(input(kBScale, "b_scale", &p_.b.scales), p_.n, groups,
                        options_.b_scale_per_128_rows);
    if (options_.scales_trtllm) {
      read_trtllm_group_scales(a, b, options_.scales_mn, &p_);
    } else {
      a.read(options_.scales_mn, &p_.a);
      b.read(options_.scales_mn, &p_.b);
    }
  }

  void read_swizzled_scales() {
    p_.a_scales_8x4 = options_.a_scale_8x4;
    const SfLayout layout = p_.a_scales_8x4 ? SfLayout::k8x4 : SfLayout::k128x4;
    check_block_scales(input(kAScale, "a_descale", &p_.a.scales), tokens_, layout, p_.m, p_.k,
                       /*usually_transposed=*/false);
    check_block_scales(input(kBScale, "b_descale", &p_.b.scales), weights_, SfLayout::k128x4, p_.n,
                       p_.k, /*usually_transposed=*/true);
  }

  void read_epilogue() {
    if (options_.batched) {
      read_global_scale(kAScale, "A_scale", 0);
      read_global_scale(kBScale, "B_scale", 1);
    } else if (is_given(kAlpha)) {
      read_global_scale(kAlpha, "alpha", 0);
    }
    if (is_given(kBias)) {
      input(kBias, "bias", &p_.epilogue.bias)
          .dtype({out_.tensor.dtype()})
          .shape({p_.n})
          .contiguous();
    }
  }

  void read_global_scale(CallSlot slot, const char* name, int index) {
    if (slots_[slot].type_index() == kTVMFFIFloat) {
      kind_.numbers_.push_back({slot, name, 0, 0});
      return;
    }
    const int64_t count = read_tensor(slots_[slot], name).tensor.numel();
    if (count == 1 || tokens_.bits != 4) {
      input(slot, name, &p_.epilogue.tensor_scales[index]).dtype({kFloat32}).numel(1);
      return;
    }
    const Argument scale =
        input(slot, name, &p_.epilogue.row_scales).dtype({kFloat32}).contiguous();
    // [1, N] would be a scale for each column, which has the right length when M = N.
    const bool is_row = scale.tensor.ndim() == 2 && scale.tensor.size(0) == 1;
    FLASHINFER_REQUIRE(count == p_.m && !is_row)
        << name << " must have 1 element, or M = " << p_.m << " as [M] or [M, 1]; its shape is "
        << shape_text(scale.tensor);
  }

  const AnyView* const slots_;
  const Options& options_;
  CallKind& kind_;
  Problem& p_;
  const OperandTraits tokens_, weights_;
  const Argument out_, a_, b_;
};

CallKind::CallKind(const AnyView* slots, const Options& options) {
  Parser(slots, options, *this).parse();
  all_facts(slots, [&](int64_t fact) {
    facts_.push_back(fact);
    return true;
  });
}

// A count comes before what it counts, so a call differs before it can run past the end.
bool CallKind::includes(const AnyView* slots) const {
  return all_facts(slots, [next = facts_.data()](int64_t fact) mutable { return *next++ == fact; });
}

Problem CallKind::problem_of(const AnyView* slots) const {
  Problem p = problem_;
  const Argument out = read_tensor(slots[kOut], "out");
  char* const out_start = address_of(out, out_bytes_);
  p.out = out_start;
  for (const Input& input : tensors_) {
    const Argument tensor = read_tensor(slots[input.slot], input.name);
    const char* const start = address_of(tensor, input.bytes);
    std::memcpy(reinterpret_cast<char*>(&p) + input.field, &start, sizeof(start));
    if (start < out_start + out_bytes_ && out_start < start + input.bytes) {
      require_disjoint(out, tensor);
    }
  }
  for (const Input& input : numbers_) {
    const double number = slots[input.slot].cast<double>();
    const float factor = p.epilogue.factor * static_cast<float>(number);
    const bool vanishes = factor == 0 && p.epilogue.factor != 0 && number != 0;
    FLASHINFER_REQUIRE(std::isfinite(factor) && !vanishes)
        << input.name << " must be finite and within the range of float32, not " << number;
    p.epilogue.factor = factor;
  }
  return p;
}

}  // namespace flashinfer::gemm
