#include "csrc/gemm/binding/call.h"

#include <limits>

#include "csrc/gemm/binding/layout_checks.h"
#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm {
namespace {

// The options, as flashinfer/gemm/call.py has them: an operator in the low bits, then flags.
enum Operator : int64_t { kMmFp8, kBmmFp8, kGroupwise, kMmMxfp8, kMmNvfp4, kMmMxfp4, kMmBf16Fp4 };
constexpr int64_t kOperatorMask = 7;
constexpr int64_t kShuffled = 1 << 3;
constexpr int64_t kAScale8x4 = 1 << 4;
constexpr int64_t kAScaleTransposed = 1 << 5;
constexpr int64_t kBScaleTransposed = 1 << 6;
constexpr int64_t kBatchInvariant = 1 << 7;
constexpr int64_t kPdl = 1 << 8;
constexpr int64_t kAScalePer128Rows = 1 << 9;
constexpr int64_t kBScalePer128Rows = 1 << 10;

constexpr int kGroup = 128;        // the columns under a groupwise scale
constexpr int kWeightBlock = 128;  // the columns in a block of prepared FP8 weights
constexpr int kShuffleRows = 32;

Argument read_tensor(tvm::ffi::AnyView slot, const char* name) {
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

Fp8Type read_fp8_type(const Argument& values) {
  values.dtype({kFloat8E4m3, kFloat8E5m2});
  return values.tensor.dtype() == kFloat8E4m3 ? Fp8Type::kE4m3 : Fp8Type::kE5m2;
}

class Parser {
 public:
  explicit Parser(const tvm::ffi::AnyView* slots)
      : slots_(slots),
        options_(slots[kOptions].cast<int64_t>()),
        operator_(static_cast<Operator>(options_ & kOperatorMask)),
        a_(read_tensor(slots[kA], operator_ == kBmmFp8 ? "A" : "a").on_gpu()),
        b_(tensor_in(kB, operator_ == kBmmFp8 ? "B" : "b")) {}

  Call parse() {
    p_.batch_invariant = options_ & kBatchInvariant;
    switch (operator_) {
      case kMmFp8:
        mm_fp8();
        break;
      case kBmmFp8:
        bmm_fp8();
        break;
      case kGroupwise:
        groupwise();
        break;
      case kMmMxfp8:
        block_scaled(Format::kMxfp8);
        break;
      case kMmNvfp4:
        block_scaled(Format::kNvfp4);
        break;
      case kMmMxfp4:
        block_scaled(Format::kMxfp4);
        break;
      case kMmBf16Fp4:
        mm_bf16_fp4();
        break;
      default:
        TVM_FFI_THROW(ValueError) << "options name no operator: " << options_;
    }
    read_out();
    return {p_, a_, (options_ & kPdl) != 0};
  }

 private:
  bool is_given(CallSlot slot) const { return slots_[slot].type_index() != kTVMFFINone; }

  Argument tensor_in(CallSlot slot, const char* name) const {
    return read_tensor(slots_[slot], name).on_device_of(a_);
  }

  const float* scalar_in(CallSlot slot, const char* name) const {
    return tensor_in(slot, name).dtype({kFloat32}).numel(1).data<float>();
  }

  // Reads M and K from `a`, whose last two dimensions they are.
  void read_activations(int rank, int k_multiple, int values_per_element = 1) {
    a_.rank(rank);
    p_.m = checked_extent(a_, "M", a_.tensor.size(rank - 2));
    p_.k = checked_extent(a_, "K", a_.tensor.size(rank - 1) * values_per_element, k_multiple);
    FLASHINFER_REQUIRE(p_.k > 0) << a_.name << " has K = 0";
    read_values(a_, rank - 2, rank - 1, &p_.a);
  }

  // Reads N from `b`, whose K must be that of `a`.
  void read_weights(int n_dim, int k_dim, int n_multiple = 1) {
    const int rank = a_.tensor.ndim();
    b_.rank(rank);
    FLASHINFER_REQUIRE(b_.tensor.size(k_dim) == a_.tensor.size(rank - 1))
        << b_.name << " must have size " << a_.tensor.size(rank - 1) << " in dimension " << k_dim
        << " to match the K of " << a_.name << ", not " << b_.tensor.size(k_dim);
    p_.n = checked_extent(b_, "N", b_.tensor.size(n_dim), n_multiple);
    read_values(b_, n_dim, k_dim, &p_.b);
  }

  void read_fp8_types() {
    p_.a.type = read_fp8_type(a_);
    p_.b.type = read_fp8_type(b_);
  }

  void mm_fp8() {
    read_fp8_types();
    if (options_ & kShuffled) {
      read_activations(2, kWeightBlock);
      p_.n = checked_extent(b_, "N", b_.rank(3).tensor.size(1), kShuffleRows);
      p_.b.data = b_.shape({p_.k / kWeightBlock, p_.n, kWeightBlock})
                      .contiguous()
                      .aligned(kOperandAlignment)
                      .data();
      p_.b.row_stride = kWeightBlock;
      p_.b_layout = WeightLayout::kShuffledBlocked;
    } else {
      read_activations(2, 16);
      read_weights(0, 1);
    }
    if (is_given(kAlpha)) p_.epilogue.tensor_scales[0] = scalar_in(kAlpha, "alpha");
  }

  void bmm_fp8() {
    read_fp8_types();
    read_activations(3, 16);
    read_weights(2, 1);
    p_.batch = checked_extent(a_, "a batch", a_.tensor.size(0));
    b_.shape({p_.batch, p_.k, p_.n});
    p_.epilogue.tensor_scales[0] = scalar_in(kAScale, "A_scale");
    p_.epilogue.tensor_scales[1] = scalar_in(kBScale, "B_scale");
  }

  void groupwise() {
    p_.format = Format::kFp8Groupwise;
    read_fp8_types();
    read_activations(2, kGroup);
    read_weights(0, 1);
    read_group_scales(tensor_in(kAScale, "a_scale"), p_.m, p_.k / kGroup,
                      options_ & kAScalePer128Rows, options_ & kAScaleTransposed, &p_.a);
    read_group_scales(tensor_in(kBScale, "b_scale"), p_.n, p_.k / kGroup,
                      options_ & kBScalePer128Rows, options_ & kBScaleTransposed, &p_.b);
  }

  void block_scaled(Format format) {
    p_.format = format;
    const bool fp4 = format != Format::kMxfp8;
    for (const Argument* values : {&a_, &b_}) {
      fp4 ? values->dtype({kUInt8, kFloat4E2m1x2}) : values->dtype({kFloat8E4m3});
    }
    read_activations(2, 32, fp4 ? 2 : 1);
    read_weights(1, 0, options_ & kShuffled ? kShuffleRows : 1);
    if (options_ & kShuffled) p_.b_layout = WeightLayout::kShuffled;

    p_.a_scales_8x4 = options_ & kAScale8x4;
    p_.a.scales =
        read_block_scales(tensor_in(kAScale, "a_descale"), format,
                          p_.a_scales_8x4 ? SfLayout::k8x4 : SfLayout::k128x4, p_.m, p_.k);
    p_.b.scales =
        read_block_scales(tensor_in(kBScale, "b_descale"), format, SfLayout::k128x4, p_.n, p_.k);

    if (!is_given(kAlpha)) return;
    const Argument alpha = tensor_in(kAlpha, "alpha").dtype({kFloat32}).contiguous();
    const bool per_row = alpha.tensor.numel() != 1;
    (per_row ? p_.epilogue.row_scales : p_.epilogue.tensor_scales[0]) = alpha.data<float>();
    FLASHINFER_REQUIRE(!per_row || alpha.tensor.numel() == p_.m)
        << "alpha must have 1 element or M = " << p_.m << ", not " << alpha.tensor.numel();
  }

  void mm_bf16_fp4() {
    p_.format = Format::kBf16Nvfp4;
    a_.dtype({kBFloat16});
    read_activations(2, 16);
    p_.n = checked_extent(b_, "N", b_.rank(3).tensor.size(0) * kPackedTileRows);
    p_.b.data = read_packed_tiles(b_, p_.n, p_.k, kPackedTileValueBytes);
    p_.b.scales =
        read_packed_tiles(tensor_in(kBScale, "b_descale"), p_.n, p_.k, kPackedTileScaleBytes);
    if (is_given(kAlpha)) p_.epilogue.tensor_scales[0] = scalar_in(kAlpha, "alpha");
  }

  void read_out() {
    const Argument out = tensor_in(kOut, "out").dtype({kBFloat16, kFloat16});
    operator_ == kBmmFp8 ? out.shape({p_.batch, p_.m, p_.n}) : out.shape({p_.m, p_.n});
    read_output(out, &p_);
    require_disjoint(out, a_);
    if (is_given(kBias)) {
      p_.epilogue.bias =
          tensor_in(kBias, "bias").dtype({out.tensor.dtype()}).shape({p_.n}).contiguous().data();
    }
  }

  const tvm::ffi::AnyView* const slots_;
  const int64_t options_;
  const Operator operator_;
  const Argument a_;
  const Argument b_;
  Problem p_;
};

}  // namespace

Call parse_call(const tvm::ffi::AnyView* slots) { return Parser(slots).parse(); }

}  // namespace flashinfer::gemm
