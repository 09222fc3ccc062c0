// What a CPU can check of the CUTLASS kernels' inputs: where they look for scales, and which
// problems they are given.
#include <array>
#include <cstdio>
#include <cstring>
#include <functional>

#include "csrc/common/scale_layout.h"
#include "csrc/gemm/blackwell/group_scales.h"
#include "csrc/gemm/blackwell/support.h"
#include "csrc/gemm/blackwell/tensor_maps.h"
#include "cute/tensor.hpp"
#include "cutlass/detail/sm100_blockscaled_layout.hpp"
#include "cutlass/detail/sm103_blockscaled_layout.hpp"

namespace flashinfer::gemm::blackwell {
namespace {

int failures = 0;

void expect(bool holds, const char* what) {
  if (!holds) std::printf("FAILED: %s\n", what);
  failures += !holds;
}

template <typename Layout>
bool is_128x4(const Layout& layout, int rows, int k, int block) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < k; column += 8) {
      const int64_t ours = scale_index(SfLayout::k128x4, row, column / block, k / block);
      if (layout(row, column, 0) != ours) return false;
    }
  }
  return cute::cosize(layout) == scale_size(SfLayout::k128x4, rows, k / block);
}

template <typename Config>
void check_block_scales(const char* what) {
  for (const auto& [m, n, k] :
       {std::array{1, 8, 128}, {129, 392, 2176}, {300, 128, 768}, {44, 160, 288}}) {
    const auto shape = cute::make_shape(m, n, k, 1);
    expect(is_128x4(Config::tile_atom_to_shape_SFA(shape), m, k, Config::SFVecSize), what);
    expect(is_128x4(Config::tile_atom_to_shape_SFB(shape), n, k, Config::SFVecSize), what);
  }
}

template <int kRowsPerScale>
void check_group_scales(int64_t row_stride, int64_t k_stride) {
  Operand operand;
  operand.scale_row_stride = row_stride;
  operand.scale_k_stride = k_stride;
  const auto layout = group_scale_layout<kRowsPerScale>(operand, 320, 576);
  bool agrees = cute::size<1>(layout) == 640;
  for (int row = 0; row < 320; ++row) {
    for (int column = 0; column < 576; column += 64) {
      agrees &=
          layout(row, column, 0) == row / kRowsPerScale * row_stride + column / 128 * k_stride;
    }
  }
  expect(agrees, "groupwise scales follow their strides");
}

using Change = std::function<void(Problem&)>;

Problem changed(Format format, const Change& change) {
  Problem p;
  p.format = format;
  p.m = 33;
  p.out_row_stride = p.n = 256;
  p.k = 512;
  p.b.scale_rows_log2 = format == Format::kFp8Groupwise ? 7 : 0;
  change(p);
  return p;
}

void expect_taken(Format format, const char* what, const Change& change) {
  expect(!why_unsupported(changed(format, change)), what);
}

// `words` must be part of the reason.
void expect_declined(Format format, const char* words, const Change& change) {
  const char* reason = why_unsupported(changed(format, change));
  expect(reason && std::strstr(reason, words), words);
}

void make_batch(Problem& p) {
  p.batch = 2;
  p.a.batch_stride = p.b.batch_stride = 1 << 20;
  p.a.scale_batch_stride = 128 * 16;
  p.b.scale_batch_stride = 256 * 16;
}

void check_support() {
  alignas(16) static float memory[4];
  for (const Format format :
       {Format::kFp8, Format::kFp8Groupwise, Format::kMxfp8, Format::kNvfp4, Format::kMxfp4}) {
    const auto declined = [&](const char* words, const Change& change) {
      expect_declined(format, words, change);
    };
    expect_taken(format, "a plain problem", [](Problem&) {});
    expect_taken(format, "K and N inside a tile", [](Problem& p) { p.n = p.k = 96; });
    expect_taken(format, "the whole epilogue", [](Problem& p) {
      p.epilogue.row_scales = memory + 1;
      p.epilogue.bias = p.epilogue.column_scales = memory;
    });
    declined("differ", [](Problem& p) { p.format = Format::kBf16Nvfp4; });
    declined("grouped", [](Problem& p) { p.groups.offsets = &p.m; });
    declined("shuffled", [](Problem& p) { p.b_layout = WeightLayout::kShuffled; });
    declined("bias", [](Problem& p) { p.epilogue.bias = memory + 1; });
    declined("column scales", [](Problem& p) { p.epilogue.column_scale_stride = 258; });
    declined("e5m2", [](Problem& p) { p.b.type = Fp8Type::kE5m2; });
    declined("invariant", [](Problem& p) { p.batch_invariant = true; });
    declined("N is", [](Problem& p) { p.n = 100; });
    declined("result", [](Problem& p) { p.out = memory + 1; });
    declined("result", [](Problem& p) { p.out_row_stride = 260; });
    declined("share", [](Problem& p) { p.batch = 2; });
  }
  expect_declined(Format::kNvfp4, "8x4", [](Problem& p) { p.a_scales_8x4 = true; });
  expect_declined(Format::kNvfp4, "K is", [](Problem& p) { p.k = 464; });
  expect_taken(Format::kMxfp8, "a batch", make_batch);
  expect_declined(Format::kNvfp4, "follow", make_batch);  // It has twice the scales.
  expect_declined(Format::kFp8Groupwise, "batches", make_batch);

  const auto copied = [](Format format, int k) {
    return scale_copy_bytes(changed(format, [&](Problem& p) { p.k = k; }));
  };
  expect(copied(Format::kNvfp4, 2880) == 0, "whole tiles of scales are not copied");
  expect(copied(Format::kMxfp4, 2880) == (128 + 256) * 92, "padded scales are copied");
  expect(copied(Format::kFp8Groupwise, 2880) == 0, "float scales have no padding");
}

void check_tensor_maps() {
  const auto dense = [](std::array<cuuint64_t, 3> sizes, std::array<cuuint64_t, 2> strides) {
    return starts_densely(CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, sizes.data(), strides.data());
  };
  expect(dense({512, 256, 1}, {512, 0}), "a matrix of 128 KiB is dense");
  expect(!dense({512, 255, 1}, {512, 0}), "a smaller one is not");
  expect(!dense({512, 4096, 1}, {528, 0}), "nor is a large one with gaps between its rows");
  expect(dense({512, 2, 128}, {1 << 16, 512}), "axes may come in any order");
  expect(dense({512, 256, 2}, {512, 1 << 20}), "gaps after the first 128 KiB do not count");

  expect(take_tensor_map_status() != cudaSuccess, "a launch must have encoded its descriptors");
  // No driver takes a box of nothing, and a machine without one fails sooner.
  CUtensorMap map;
  std::memset(&map, 0xFF, sizeof(map));
  const cuuint64_t sizes[] = {16, 16}, strides[] = {32};
  const cuuint32_t box[] = {0, 0};
  encode_tensor_map(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, nullptr, sizes, strides, box, box, {},
                    {}, {}, {});
  expect(take_tensor_map_status() == cudaErrorInvalidValue, "a failed encoding is reported");
  expect((map.opaque[1] >> 21 & 1) == 0, "the driver's fault is avoided");
}

}  // namespace
}  // namespace flashinfer::gemm::blackwell

int main() {
  using namespace flashinfer::gemm::blackwell;
  check_block_scales<cutlass::detail::Sm1xxBlockScaledConfig<16>>("NVFP4 scales are 128x4");
  check_block_scales<cutlass::detail::Sm1xxBlockScaledConfig<32>>("MX scales are 128x4");
  check_block_scales<cutlass::detail::Sm103BlockScaledConfig<16>>("10.3's scales are 128x4");
  check_group_scales<1>(5, 1);
  check_group_scales<1>(1, 384);
  check_group_scales<128>(5, 1);
  check_group_scales<128>(1, 3);
  check_support();
  check_tensor_maps();
  return failures != 0;
}
