// From a tile's sums to the output. A small block's consumers store their own results. A large
// block's hand them to the storers, and go on to the next tile.
#pragma once

#include "csrc/gemm/hopper/grouped/multiplier.cuh"
#include "csrc/gemm/overflow.cuh"
#include "csrc/moe/activation.cuh"

namespace flashinfer::gemm::hopper::grouped {

// For each half. Pair 2j + i has the tokens 8j + 2t and 8j + 2t + 1 of weight g + 8i, in lane 4g +
// t.
template <int kWidth>
using Results = uint32_t[2][kWidth / 4];

// Weights with swizzled scales would need their second half to start a tile of those.
FLASHINFER_HOST_DEVICE bool is_gated(Format format, const Params& params) {
  return !weights_of(format).has_swizzled_scales() && params.fusion.gated;
}

// Adds up the parts of K of a cluster. Each warp's sums go to one of the blocks, and only there
// does this return true.
__device__ __forceinline__ bool add_up_parts(const Params& params, uint32_t shared, int warp,
                                             Sums<8>& sums) {
  const uint32_t others = params.plan.split - 1, rank = rank_in_cluster();
  uint32_t owner = warp;
  const uint32_t slots = shared + params.shared.results +
                         params.split.divide(owner) * others * kPartialBytes +
                         threadIdx.x % 32 * 16;
  const Barrier arrived = partial_barrier(params, shared, warp);
  if (rank != owner) {
    const uint32_t to = in_block(slots + (rank - (rank > owner)) * kPartialBytes, owner);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float* s = sums[half];
      send_floats(to + half * kPartialBytes / 2, {s[0], s[1], s[2], s[3]},
                  {in_block(arrived.address, owner)});
    }
    return false;
  }
  if (threadIdx.x % 32 == 0) arrived.arrive_and_expect(others * kPartialBytes);
  arrived.wait(0);
#pragma unroll
  for (uint32_t i = 0; i < 2 * (kMaxCluster - 1); ++i) {
    if (i >= 2 * others) break;
    const float4 part = shared_at<float4>(slots + i * kPartialBytes / 2);
    float* s = sums[i % 2];
    s[0] += part.x, s[1] += part.y, s[2] += part.z, s[3] += part.w;
  }
  return true;
}

template <Format kFormat, int kWidth, Block kBlock>
__device__ __forceinline__ void scale_and_round(const Params& params, const Order<kBlock>& order,
                                                int warp, Sums<kWidth>& sums,
                                                Results<kWidth>& results) {
  const Epilogue& e = params.problem.epilogue;
  if (takes_row_scales(kFormat) && params.row_scales) {
#pragma unroll
    for (int j = 0; j < kWidth / 8; ++j) {
      const float2 scales =
          reinterpret_cast<const float2*>(order.row_scales)[4 * j + threadIdx.x % 4];
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 4][4 * j + i % 4] *= i % 2 ? scales.y : scales.x;
    }
  }
  const float common = (e.tensor_scales[0] ? order.tensor_scales[0] : 1.0f) *
                       (e.tensor_scales[1] ? order.tensor_scales[1] : 1.0f) * e.factor *
                       kGainOfSums<kFormat>;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Terms terms[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int weight = half * kHalfWeights + 16 * warp + threadIdx.x % 32 / 4 + 8 * i;
      terms[i] = StoredTerms{e.column_scales ? order.column_scales[weight] * common : common,
                             e.bias ? order.bias[weight] : uint16_t{0}}
                     .terms(e);
    }
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i)
      sums[half][i] = fmaf(sums[half][i], terms[i / 2 % 2].scale, terms[i / 2 % 2].bias);
    round_pairs<kWidth / 4>(params.problem, sums[half], results[half]);
  }
}

// Stores some neighbouring results of a row, and repairs those that overflowed on their way.
template <Format kFormat, class Pairs>
__device__ __forceinline__ void store_results(const Problem& p, int group, int row, int column,
                                              uint16_t* out, Pairs pairs) {
  *reinterpret_cast<Pairs*>(out) = pairs;
  if constexpr (may_overflow(kFormat)) {
    // Adding to an exponent carries into the sign if it is all ones.
    const uint32_t exponents = p.epilogue.out_type == OutputType::kFp16 ? 0x7C007C00 : 0x7F807F80;
    uint32_t carries = 0;
#pragma unroll
    for (int i = 0; i < sizeof(Pairs) / 4; ++i)
      carries |=
          (reinterpret_cast<const uint32_t*>(&pairs)[i] & exponents) + (0x80008000 - exponents);
    if (!rarely(carries & 0x80008000)) return;
#pragma unroll 1
    for (int i = 0; i < sizeof(Pairs) / 2; ++i) repair<kFormat>(p, row, column + i, out[i], group);
  }
}

template <class Pairs>
__device__ __forceinline__ Pairs activate(const Params& params, Pairs gates, Pairs ups) {
  const moe::Activation& form = params.fusion.activation;
  return params.problem.epilogue.out_type == OutputType::kFp16
             ? moe::activate<true>(form, gates, ups)
             : moe::activate<false>(form, gates, ups);
}

template <Format kFormat, int kWidth>
__device__ __forceinline__ void store_from_registers(const Params& params, const GroupTile& tile,
                                                     int warp, Results<kWidth>& results) {
  const Problem& p = params.problem;
  const int token = threadIdx.x % 32 / 4, column = tile.n + 16 * warp + threadIdx.x % 4 * 2;
  uint16_t* out = output_at(p, 0, tile.row + token, column);
  const int columns =
      is_gated(kFormat, params) ? min(params.columns - column, 16) : params.columns - column;
  if (is_gated(kFormat, params)) {
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i)
      results[0][i] = activate(params, results[0][i], results[1][i]);
  }
#pragma unroll
  for (int first = 0; first < kWidth; first += 8, out += 8 * p.out_row_stride) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int on = i / 2 * kHalfWeights + i % 2 * 8;
      uint32_t of_token;
      asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                   : "=r"(of_token)
                   : "r"(results[i / 2][first / 4 + i % 2]));
      if (first + token < tile.rows && on < columns)
        store_results<kFormat>(p, tile.group, tile.row + first + token, column + on, out + on,
                               of_token);
    }
  }
}

// Where a parcel has the `piece`th 8 weights of a token. Neither side meets a bank conflict.
__device__ __forceinline__ uint32_t place_in_parcel(int token, int piece) {
  return token * kParcelRowBytes + (piece ^ token % 8) * 16;
}

template <int kWidth>
__device__ __forceinline__ void send_parcels(Ring& parcels, int rows, int warp,
                                             const Results<kWidth>& results) {
  const int lane = threadIdx.x % 32;
  const uint32_t mine = place_in_parcel(lane / 16 * 8 + lane % 8, 2 * warp + lane / 8 % 2);
#pragma unroll
  for (int token = 0; token < kWidth; token += 16) {
    if (token >= rows) break;
    parcels.wait_until_empty();
    store_matrices<true>(parcels.stage() + mine, results[0] + token / 4);
    store_matrices<true>(parcels.stage() + mine + kParcelRowBytes / 2, results[1] + token / 4);
    parcels.full().arrive();
    parcels.advance();
  }
}

// The storers' whole work. Each has eight tokens of a parcel.
template <Format kFormat>
__device__ __forceinline__ void store_parcels(const Params& params, uint32_t shared, int warp) {
  const Problem& p = params.problem;
  const bool gated = is_gated(kFormat, params);
  // A gated token has half as many results, so a warp takes two at once.
  const int piece = threadIdx.x % (gated ? 16 : 32),
            token = 8 * warp + (gated ? threadIdx.x % 32 / 16 : 0);
  const uint32_t mine = place_in_parcel(token, piece);
  Ring orders = order_ring<Block::kLarge>(params, shared), parcels = parcel_ring(params, shared);
  const auto read = [&](int later, int half) {
    return shared_at<uint4>(parcels.stage() + (mine ^ later * 16) + later * kParcelRowBytes +
                            half * kParcelRowBytes / 2);
  };
  for (;; orders.advance()) {
    orders.wait_until_full();
    const GroupTile tile = shared_at<GroupTile>(orders.stage());
    if (!tile.exists()) return;
    orders.empty().arrive();
    const int column = tile.n + 8 * piece, end = column < params.columns ? tile.row + tile.rows : 0;
#pragma unroll 1
    for (int first = tile.row; first < tile.row + tile.rows; first += 16, parcels.advance()) {
      int row = first + token;
      uint16_t* out = output_at(p, 0, row, column);
      const auto store = [&](uint4 results, int rows_on) {
        if (row < end) store_results<kFormat>(p, tile.group, row, column, out, results);
        row += rows_on;
        out += rows_on * p.out_row_stride;
      };
      parcels.wait_until_full();
      if (gated) {
#pragma unroll 1
        for (int later = 0; later < 8; later += 2)
          store(activate(params, read(later, 0), read(later, 1)), 2);
      } else if constexpr (may_overflow(kFormat)) {
#pragma unroll 1
        for (int later = 0; later < 8; ++later) store(read(later, 0), 1);
      } else {
#pragma unroll
        for (int later = 0; later < 8; later += 4) {
          const uint4 results[] = {read(later, 0), read(later + 1, 0), read(later + 2, 0),
                                   read(later + 3, 0)};
#pragma unroll
          for (const uint4& each : results) store(each, 1);
        }
      }
      parcels.empty().arrive();
    }
  }
}

}  // namespace flashinfer::gemm::hopper::grouped
