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

Argument ReadTensor(tvm::ffi::AnyView slot, const char* name) {
  const auto tensor = slot.try_cast<TensorView>();
  FLASHINFER_REQUIRE(tensor.has_value()) << name << " must be a tensor, not " << slot.GetTypeKey();
  return {name, *tensor};
}

int32_t Extent(const Argument& source, const char* name, int64_t size, int multiple = 1) {
  FLASHINFER_REQUIRE(size % multiple == 0) << source.name << " has " << name << " = " << size
                                           << ", which is not a multiple of " << multiple;
  FLASHINFER_REQUIRE(size <= std::numeric_limits<int32_t>::max())
      << source.name << " has " << name << " = " << size << ", which is not below 2^31";
  return static_cast<int32_t>(size);
}

Fp8Type ReadFp8Type(const Argument& values) {
  values.dtype({kFloat8E4m3, kFloat8E5m2});
  return values.tensor.dtype() == kFloat8E4m3 ? Fp8Type::kE4m3 : Fp8Type::kE5m2;
}

class Parser {
 public:
  explicit Parser(const tvm::ffi::AnyView* slots)
      : slots_(slots),
        options_(slots[kOptions].cast<int64_t>()),
        operator_(static_cast<Operator>(options_ & kOperatorMask)),
        a_(ReadTensor(slots[kA], operator_ == kBmmFp8 ? "A" : "a").on_gpu()),
        b_(Tensor(kB, operator_ == kBmmFp8 ? "B" : "b")) {}

  Call Parse() {
    p_.batch_invariant = options_ & kBatchInvariant;
    switch (operator_) {
      case kMmFp8:
        MmFp8();
        break;
      case kBmmFp8:
        BmmFp8();
        break;
      case kGroupwise:
        Groupwise();
        break;
      case kMmMxfp8:
        BlockScaled(Format::kMxfp8);
        break;
      case kMmNvfp4:
        BlockScaled(Format::kNvfp4);
        break;
      case kMmMxfp4:
        BlockScaled(Format::kMxfp4);
        break;
      case kMmBf16Fp4:
        MmBf16Fp4();
        break;
      default:
        TVM_FFI_THROW(ValueError) << "options name no operator: " << options_;
    }
    Output();
    return {p_, a_, (options_ & kPdl) != 0};
  }

 private:
  bool Given(CallSlot slot) const { return slots_[slot].type_index() != kTVMFFINone; }

  Argument Tensor(CallSlot slot, const char* name) const {
    return ReadTensor(slots_[slot], name).on_device_of(a_);
  }

  const float* Scalar(CallSlot slot, const char* name) const {
    return Tensor(slot, name).dtype({kFloat32}).numel(1).data<float>();
  }

  // Reads M and K from `a`, whose last two dimensions they are.
  void Activations(int rank, int k_multiple, int values_per_element = 1) {
    a_.rank(rank);
    p_.m = Extent(a_, "M", a_.tensor.size(rank - 2));
    p_.k = Extent(a_, "K", a_.tensor.size(rank - 1) * values_per_element, k_multiple);
    FLASHINFER_REQUIRE(p_.k > 0) << a_.name << " has K = 0";
    ReadValues(a_, rank - 2, rank - 1, &p_.a);
  }

  // Reads N from `b`, whose K must be that of `a`.
  void Weights(int n_dim, int k_dim, int n_multiple = 1) {
    const int rank = a_.tensor.ndim();
    b_.rank(rank);
    FLASHINFER_REQUIRE(b_.tensor.size(k_dim) == a_.tensor.size(rank - 1))
        << b_.name << " must have size " << a_.tensor.size(rank - 1) << " in dimension " << k_dim
        << " to match the K of " << a_.name << ", not " << b_.tensor.size(k_dim);
    p_.n = Extent(b_, "N", b_.tensor.size(n_dim), n_multiple);
    ReadValues(b_, n_dim, k_dim, &p_.b);
  }

  void Fp8Types() {
    p_.a.type = ReadFp8Type(a_);
    p_.b.type = ReadFp8Type(b_);
  }

  void MmFp8() {
    Fp8Types();
    if (options_ & kShuffled) {
      Activations(2, kWeightBlock);
      p_.n = Extent(b_, "N", b_.rank(3).tensor.size(1), kShuffleRows);
      p_.b.data = b_.shape({p_.k / kWeightBlock, p_.n, kWeightBlock})
                      .contiguous()
                      .aligned(kOperandAlignment)
                      .data();
      p_.b.row_stride = kWeightBlock;
      p_.b_layout = WeightLayout::kShuffledBlocked;
    } else {
      Activations(2, 16);
      Weights(0, 1);
    }
    if (Given(kAlpha)) p_.alpha = Scalar(kAlpha, "alpha");
  }

  void BmmFp8() {
    Fp8Types();
    Activations(3, 16);
    Weights(2, 1);
    p_.batch = Extent(a_, "a batch", a_.tensor.size(0));
    b_.shape({p_.batch, p_.k, p_.n});
    p_.alpha = Scalar(kAScale, "A_scale");
    p_.alpha2 = Scalar(kBScale, "B_scale");
  }

  void Groupwise() {
    p_.format = Format::kFp8Groupwise;
    Fp8Types();
    Activations(2, kGroup);
    Weights(0, 1);
    ReadGroupScales(Tensor(kAScale, "a_scale"), p_.m, p_.k / kGroup, options_ & kAScalePer128Rows,
                    options_ & kAScaleTransposed, &p_.a);
    ReadGroupScales(Tensor(kBScale, "b_scale"), p_.n, p_.k / kGroup, options_ & kBScalePer128Rows,
                    options_ & kBScaleTransposed, &p_.b);
  }

  void BlockScaled(Format format) {
    p_.format = format;
    const bool fp4 = format != Format::kMxfp8;
    for (const Argument* values : {&a_, &b_}) {
      fp4 ? values->dtype({kUInt8, kFloat4E2m1x2}) : values->dtype({kFloat8E4m3});
    }
    Activations(2, 32, fp4 ? 2 : 1);
    Weights(1, 0, options_ & kShuffled ? kShuffleRows : 1);
    if (options_ & kShuffled) p_.b_layout = WeightLayout::kShuffled;

    p_.a_scales_8x4 = options_ & kAScale8x4;
    p_.a.scales = ReadBlockScales(Tensor(kAScale, "a_descale"), format,
                                  p_.a_scales_8x4 ? SfLayout::k8x4 : SfLayout::k128x4, p_.m, p_.k);
    p_.b.scales =
        ReadBlockScales(Tensor(kBScale, "b_descale"), format, SfLayout::k128x4, p_.n, p_.k);

    if (!Given(kAlpha)) return;
    const Argument alpha = Tensor(kAlpha, "alpha").dtype({kFloat32}).contiguous();
    p_.alpha = alpha.data<float>();
    p_.alpha_per_row = alpha.tensor.numel() != 1;
    FLASHINFER_REQUIRE(!p_.alpha_per_row || alpha.tensor.numel() == p_.m)
        << "alpha must have 1 element or M = " << p_.m << ", not " << alpha.tensor.numel();
  }

  void MmBf16Fp4() {
    p_.format = Format::kBf16Nvfp4;
    a_.dtype({kBFloat16});
    Activations(2, 16);
    p_.n = Extent(b_, "N", b_.rank(3).tensor.size(0) * kPackedTileRows);
    p_.b.data = ReadPackedTiles(b_, p_.n, p_.k, kPackedTileValueBytes);
    p_.b.scales = ReadPackedTiles(Tensor(kBScale, "b_descale"), p_.n, p_.k, kPackedTileScaleBytes);
    if (Given(kAlpha)) p_.alpha = Scalar(kAlpha, "alpha");
  }

  void Output() {
    const Argument out = Tensor(kOut, "out").dtype({kBFloat16, kFloat16});
    operator_ == kBmmFp8 ? out.shape({p_.batch, p_.m, p_.n}) : out.shape({p_.m, p_.n});
    ReadOutput(out, &p_);
    RequireDisjoint(out, a_);
    if (Given(kBias)) {
      p_.bias = Tensor(kBias, "bias").dtype({out.tensor.dtype()}).shape({p_.n}).contiguous().data();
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

Call ParseCall(const tvm::ffi::AnyView* slots) { return Parser(slots).Parse(); }

}  // namespace flashinfer::gemm
