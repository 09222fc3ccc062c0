// Makes a tactic of a CUTLASS kernel.
#pragma once

#include "csrc/gemm/blackwell/redirect_cutlass.cuh"
// The header above changes those below.
#include "csrc/common/launch.cuh"
#include "csrc/gemm/blackwell/epilogue.cuh"
#include "csrc/gemm/blackwell/group_scales.h"
#include "csrc/gemm/blackwell/scale_padding.cuh"
#include "csrc/gemm/blackwell/support.h"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

namespace flashinfer::gemm::blackwell {

using RowMajor = cutlass::layout::RowMajor;
using ColumnMajor = cutlass::layout::ColumnMajor;

// How CUTLASS spells each encoding of csrc/gemm/operand.h.
template <Encoding>
struct ElementOf;

template <>
struct ElementOf<Encoding::kNvfp4> {
  using type = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
};

template <>
struct ElementOf<Encoding::kMxfp4> {
  using type = cutlass::mx_float4_t<cutlass::float_e2m1_t>;
};

template <>
struct ElementOf<Encoding::kMxfp8> {
  using type = cutlass::mx_float8_t<cutlass::float_e4m3_t>;
};

template <>
struct ElementOf<Encoding::kFp8> {
  using type = cutlass::float_e4m3_t;
};

template <>
struct ElementOf<Encoding::kFp8Groupwise> : ElementOf<Encoding::kFp8> {};

// CUTLASS takes the layout of float scales together with that of the values.
template <ScaleType kScale, typename Major, int kRowsPerScale>
using LayoutOf =
    std::conditional_t<kScale == ScaleType::kFloat,
                       cute::tuple<Major, decltype(group_scale_layout<kRowsPerScale>({}, 0, 0))>,
                       Major>;

// Every thread waits before CUTLASS starts. Its own waits are not enough, since its epilogue warps
// read alpha without one.
template <typename Kernel>
__global__ void __launch_bounds__(Kernel::MaxThreadsPerBlock, Kernel::MinBlocksPerMultiprocessor)
    cutlass_gemm(const __grid_constant__ typename Kernel::Params params) {
#ifdef __CUDA_ARCH__  // The host's pass would instantiate the whole kernel, only to drop it.
  extern __shared__ __align__(1024) char shared[];
  pdl_wait();
  pdl_trigger();
  Kernel{}(params, shared);
#endif
}

// `Family` has what the kernels of a family of GPUs share: Arch, Cluster, EpilogueSchedule,
// kSharedBytes (the most that a block can have there) and kPaddingBytes (shared memory for
// alignment that CUTLASS overlooks when it counts how many stages fit).
template <typename Family, Format kFormat, typename Tile, typename Schedule,
          typename Element = typename ElementOf<traits_of(kFormat).tokens>::type>
class Adapter {
  static_assert(traits_of(kFormat).tokens == traits_of(kFormat).weights,
                "these kernels take one encoding for both operands");
  static constexpr ScaleType kScale = tokens_of(kFormat).scale;
  using OpClass =
      std::conditional_t<tokens_of(kFormat).has_swizzled_scales(),
                         cutlass::arch::OpClassBlockScaledTensorOp, cutlass::arch::OpClassTensorOp>;
  using Cluster = typename Family::Cluster;
  static constexpr int kValueBits = tokens_of(kFormat).bits;
  static constexpr int kAlignment = 128 / kValueBits;

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      typename Family::Arch, OpClass, Tile, Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor, 8, Stored,
      RowMajor, 8, typename Family::EpilogueSchedule, Fusion>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      typename Family::Arch, OpClass, Element, LayoutOf<kScale, RowMajor, 1>, kAlignment, Element,
      LayoutOf<kScale, ColumnMajor, 128>, kAlignment, float, Tile, Cluster,
      cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage) +
                                                        Family::kPaddingBytes>,
      Schedule>::CollectiveOp;
  using Universal =
      cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;

 public:
  // nvcc's launch stub spells these types out for the host compiler, so both are classes of our
  // own. CUTLASS's would not do: from cute::Int<16u>, nvcc makes C<16> and GCC 14 makes C<16u>.
  // Such types are empty, so the two agree on the layout of Params, but not on its name.
  struct Kernel : Universal {
    struct Params : Universal::Params {};
  };
  static_assert(Kernel::SharedStorageSize <= Family::kSharedBytes,
                "the kernel needs more shared memory than its GPUs have");

  static Tactic tactic(const char* name) { return {name, supports, workspace_bytes, run}; }

 private:
  // In elements. TMA wants a valid stride also between the batches of a batch of one.
  static auto stride(const Operand& operand, int64_t rows) {
    const int64_t batch = operand.batch_stride ? operand.batch_stride : rows * operand.row_stride;
    return cute::make_stride(operand.row_stride * 8 / kValueBits, cute::_1{},
                             batch * 8 / kValueBits);
  }

  static typename Kernel::Arguments arguments(const Problem& p, const Device& device) {
    typename Kernel::Arguments all{};
    all.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    all.problem_shape = {p.m, p.n, p.k, p.batch};
    all.hw_info.device_id = device.ordinal;
    all.hw_info.sm_count = device.sm_count;

    auto& mainloop = all.mainloop;
    mainloop.ptr_A = static_cast<decltype(mainloop.ptr_A)>(p.a.data);
    mainloop.ptr_B = static_cast<decltype(mainloop.ptr_B)>(p.b.data);
    mainloop.dA = stride(p.a, p.m);
    mainloop.dB = stride(p.b, p.n);
    if constexpr (kScale != ScaleType::kNone) {
      mainloop.ptr_SFA = static_cast<decltype(mainloop.ptr_SFA)>(p.a.scales);
      mainloop.ptr_SFB = static_cast<decltype(mainloop.ptr_SFB)>(p.b.scales);
      if constexpr (kScale == ScaleType::kFloat) {
        mainloop.layout_SFA = group_scale_layout<1>(p.a, p.m, p.k);
        mainloop.layout_SFB = group_scale_layout<128>(p.b, p.n, p.k);
      } else {
        using Scales = typename Mainloop::Sm1xxBlkScaledConfig;
        mainloop.layout_SFA = Scales::tile_atom_to_shape_SFA(all.problem_shape);
        mainloop.layout_SFB = Scales::tile_atom_to_shape_SFB(all.problem_shape);
      }
    }

    const int64_t batch_stride = p.batch > 1 ? p.out_batch_stride : p.m * p.out_row_stride;
    all.epilogue.thread = p;
    all.epilogue.ptr_D = static_cast<Stored*>(p.out);
    all.epilogue.dD = cute::make_stride(p.out_row_stride, cute::_1{}, batch_stride);
    return all;
  }

  static bool supports(const Problem& p, const Device& device) {
    if (p.format != kFormat || why_unsupported(p) ||
        Kernel::SharedStorageSize > device.shared_bytes_per_block) {
      return false;
    }
    auto all = arguments(p, device);
    // The 12.0 family's kernel asks for whole groups, but needs none: TMA fills a short group with
    // zeros, and our layout has a scale for it.
    if (kScale == ScaleType::kFloat)
      all.problem_shape = {p.m, round_up(p.n, 128), round_up(p.k, 128), 1};
    return Kernel::can_implement(all) && Kernel::get_workspace_size(all) == 0;
  }

  static size_t workspace_bytes(const Problem& p, const Device&) { return scale_copy_bytes(p); }

  static cudaError_t run(const Problem& given, const Device& device, const LaunchContext& context) {
    Problem p = given;
    FLASHINFER_TRY(clear_scale_padding(p, context));
    const typename Kernel::Params params{
        Kernel::to_underlying_arguments(arguments(p, device), nullptr)};
    FLASHINFER_TRY(take_tensor_map_status());
    const dim3 cluster(cute::size<0>(Cluster{}), cute::size<1>(Cluster{}));
    return launch<cutlass_gemm<Kernel>>(
        {Kernel::get_grid_shape(params), Kernel::get_block_shape(), Kernel::SharedStorageSize,
         context.stream, context.pdl, cluster},
        params);
  }
};

}  // namespace flashinfer::gemm::blackwell
