// Widens block-scaled tokens to 16 bits. wgmma takes only one operand from registers, so the other
// has to be wide before TMA fetches it. Every tile of weights then shares this work.
#include "csrc/common/launch.cuh"
#include "csrc/gemm/hopper/params.h"
#include "csrc/gemm/operands.cuh"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {
namespace {

constexpr int kUnitsPerBlock = 256;

// A thread widens one unit, and its quad writes the 64 values in the order in which the same quad
// of the GEMM holds the weights.
template <class Element>
__global__ void __launch_bounds__(kUnitsPerBlock)
    widen_tokens(const __grid_constant__ Problem p, uint4* out) {
  // The GEMM cannot pass its own wait before this kernel has passed this one and ended.
  pdl_trigger();
  const int row = blockIdx.x;
  const int64_t units = widened_row_length(p.k) / 16;
  const uint8_t* values = static_cast<const uint8_t*>(p.a.data) + row * p.a.row_stride;
  const SfLayout layout = a_scale_layout(p);
  pdl_wait();

  // Whole warps stay in the loop, for the sake of the shuffles.
  for (int64_t unit = blockIdx.y * kUnitsPerBlock + threadIdx.x; unit < round_up(units, 32);
       unit += gridDim.y * kUnitsPerBlock) {
    uint32_t pairs[8] = {};
    if (16 * unit < p.k) {
      const Unit<Element> raw = reinterpret_cast<const Unit<Element>*>(values)[unit];
      const int64_t scale =
          scale_index(layout, row, 16 * unit / Element::kBlock, p.k / Element::kBlock);
      Element::widen(raw.words, static_cast<const uint8_t*>(p.a.scales)[scale], pairs);
    }
    transpose_quad(pairs);
    transpose_quad(pairs + 4);
    if (unit < units) {
      uint4* slab = out + 2 * (row * units + unit / 4 * 4);
      slab[unit % 4] = {pairs[0], pairs[1], pairs[2], pairs[3]};
      slab[unit % 4 + 4] = {pairs[4], pairs[5], pairs[6], pairs[7]};
    }
  }
}

}  // namespace

cudaError_t launch_widen_tokens(const Problem& p, const LaunchContext& context) {
  const int64_t blocks_per_row = ceil_div(widened_row_length(p.k) / 16, kUnitsPerBlock);
  const LaunchConfig config{dim3(p.m, blocks_per_row < 64 ? blocks_per_row : 64),
                            dim3(kUnitsPerBlock), 0, context.stream, context.pdl};
  uint4* out = static_cast<uint4*>(context.workspace);
  return p.format == Format::kNvfp4   ? launch<widen_tokens<Nvfp4>>(config, p, out)
         : p.format == Format::kMxfp4 ? launch<widen_tokens<Mxfp4>>(config, p, out)
                                      : launch<widen_tokens<Mxfp8>>(config, p, out);
}

}  // namespace flashinfer::gemm::hopper
