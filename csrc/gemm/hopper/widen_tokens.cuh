// Widens block-scaled tokens to 16 bits. wgmma takes only one operand from registers, so the other
// has to be wide before TMA fetches it. Every tile of weights then shares this work.
#pragma once

#include "csrc/common/launch.cuh"
#include "csrc/gemm/group_schedule.h"
#include "csrc/gemm/hopper/params.h"
#include "csrc/gemm/widen.cuh"

namespace flashinfer::gemm::hopper {

constexpr int kUnitsPerBlock = 256;

// A thread widens one unit, and its quad writes the 64 values in the order in which the same quad
// of the GEMM holds the weights.
template <class Element>
__global__ void __launch_bounds__(kUnitsPerBlock)
    widen_tokens(const __grid_constant__ Problem p, uint4* out) {
  // The GEMM cannot pass its own wait before this kernel has passed this one and ended.
  pdl_trigger();
  const int batch = blockIdx.x / p.m, row = blockIdx.x % p.m;
  const int unit = blockIdx.y * kUnitsPerBlock + threadIdx.x;
  const int units = widened_row_length(p.k) / 16;
  if (p.is_grouped()) pdl_wait();
  const TokenRow token =
      p.token_row(p.groups.padded_a_scales ? group_of_row(p.groups.offsets, p.batch, row) : 0, row);
  const uint8_t* values = static_cast<const uint8_t*>(p.a.data) + batch * p.a.batch_stride +
                          token.values * p.a.row_stride;
  const uint8_t* scale = static_cast<const uint8_t*>(p.a.scales) + batch * p.a.scale_batch_stride +
                         scale_index(p.a_scale_layout(), token.scales,
                                     unit / (Element::kBlock / 16), p.k / Element::kBlock);
  out += 2 * int64_t{blockIdx.x} * units + unit / 4 * 8 + unit % 4;
  pdl_wait();

  // Whole warps stay, for the sake of the shuffles.
  if (unit / 32 * 32 >= units) return;
  uint32_t pairs[8] = {};
  if (unit < p.k / 16) {
    const Unit<Element> raw = reinterpret_cast<const Unit<Element>*>(values)[unit];
    Element::widen(raw.words, *scale, pairs);
  }
  transpose_quad(pairs);
  transpose_quad(pairs + 4);
  if (unit < units) {
    out[0] = {pairs[0], pairs[1], pairs[2], pairs[3]};
    out[4] = {pairs[4], pairs[5], pairs[6], pairs[7]};
  }
}

template <class Element>
cudaError_t launch_widen_tokens(const Problem& p, const LaunchContext& context) {
  const int blocks_per_row = ceil_div(widened_row_length(p.k) / 16, kUnitsPerBlock);
  const LaunchConfig config{dim3(widened_batches(p) * p.m, blocks_per_row), dim3(kUnitsPerBlock), 0,
                            context.stream, context.pdl};
  return launch<widen_tokens<Element>>(config, p, static_cast<uint4*>(context.workspace));
}

}  // namespace flashinfer::gemm::hopper
