// The GEMM for every GPU from 8.0 up: mma.sync on operands that go from global memory to registers
// and are widened there. Weights take the 16-row side of the MMA and tokens the 8-row side, so one
// token wastes little. Warps never wait for each other until they add up their parts of K.
#include <utility>

#include "csrc/common/launch.cuh"
#include "csrc/gemm/output.cuh"
#include "csrc/gemm/portable/plan.h"
#include "csrc/gemm/portable/readers.cuh"
#include "csrc/gemm/tile_order.h"

namespace flashinfer::gemm::portable {
namespace {

template <bool kFp16>
__device__ __forceinline__ void mma(float (&d)[4], const uint32_t (&a)[4], const uint32_t* b) {
#define FLASHINFER_MMA(type)                                                 \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kFp16) {
    FLASHINFER_MMA("f16");
  } else {
    FLASHINFER_MMA("bf16");
  }
#undef FLASHINFER_MMA
}

// The stored row of B that the kernel counts as its `index`th.
template <class Format>
__device__ __forceinline__ int weight_row(uint32_t index) {
  if (!Format::kStridedRows) return index;
  return index / 128 * 128 + index % 32 / 8 * 32 + index % 128 / 32 * 8 + index % 8;
}

// Rows past the end repeat the last one. Their results are never stored.
template <class Format>
__device__ __forceinline__ Row row_of_b(const Problem& p, int batch, int index) {
  const bool blocked = p.b_layout == WeightLayout::kShuffledBlocked;
  return {p.b,
          batch,
          min(weight_row<Format>(index + quad_row()), p.n - 1),
          p.k,
          blocked ? int64_t{p.n} * kStep : 0,
          SfLayout::k128x4};
}

__device__ __forceinline__ Row row_of_a(const Problem& p, int batch, int index) {
  const SfLayout layout = a_scale_layout(p);
  return {p.a, batch, min(index + quad_row(), p.m - 1), p.k, 0, layout};
}

// The readers of one warp: kW groups of 16 weights and kT groups of 8 tokens.
template <class Format, int kW, int kT>
struct Warp {
  using Weights = typename Format::Weights;
  using Tokens = typename Format::Tokens;
  using Sums = float[kW][kT][4];

  struct Raw {
    typename Weights::Raw weights[kW];
    typename Tokens::Raw tokens[kT];
  };

  template <int... kWs, int... kTs>
  __device__ Warp(const Problem& p, TileIndex first, std::integer_sequence<int, kWs...>,
                  std::integer_sequence<int, kTs...>)
      : weights{Weights(row_of_b<Format>(p, first.batch, first.n + 16 * kWs),
                        row_of_b<Format>(p, first.batch, first.n + 16 * kWs + 8))...},
        tokens{Tokens(row_of_a(p, first.batch, first.m + 8 * kTs))...} {}

  __device__ __forceinline__ void load(int step, Raw& raw) const {
#pragma unroll
    for (int w = 0; w < kW; ++w) raw.weights[w] = weights[w].load(step);
#pragma unroll
    for (int t = 0; t < kT; ++t) raw.tokens[t] = tokens[t].load(step);
  }

  __device__ __forceinline__ void multiply(const Raw& raw, Sums& sums) const {
#pragma unroll
    for (int unit = 0; unit < 2; ++unit) {
      uint32_t a[kW][4][4];
#pragma unroll
      for (int w = 0; w < kW; ++w) weights[w].widen(raw.weights[w], unit, a[w]);
#pragma unroll
      for (int t = 0; t < kT; ++t) {
        uint32_t b[8];
        tokens[t].widen(raw.tokens[t], unit, b);
#pragma unroll
        for (int i = 0; i < 4 * kW; ++i) {
          mma<Format::kFp16>(sums[i % kW][t], a[i % kW][i / kW], b + i / kW * 2);
        }
      }
    }
  }

  __device__ __forceinline__ void accumulate(const Raw& raw, Sums& sums) const {
    if constexpr (Format::kScalesSums) {
      Sums unscaled = {};
      multiply(raw, unscaled);
#pragma unroll
      for (int i = 0; i < 2 * kT; ++i) {
        // A lane's sums belong to other tokens than the one it loads.
        const int t = i / 2, odd = i % 2;
        const float scale = __shfl_sync(~0u, raw.tokens[t].scale, 4 * (2 * quad_lane() + odd));
#pragma unroll
        for (int w = 0; w < kW; ++w) {
          sums[w][t][odd] += unscaled[w][t][odd] * (scale * raw.weights[w].upper.scale);
          sums[w][t][odd + 2] += unscaled[w][t][odd + 2] * (scale * raw.weights[w].lower.scale);
        }
      }
    } else {
      multiply(raw, sums);
    }
  }

  Weights weights[kW];
  Tokens tokens[kT];
};

// A warp's sums in shared memory are [token][weight], padded against bank conflicts.
__host__ __device__ constexpr int sums_pitch(int weights) { return weights + 4; }

// A block is 32 * k_warps by m_warps by n_warps threads.
template <class Format, int kWeights, int kTokens>
__global__ void __launch_bounds__(32 * max_warps(kTokens), 1)
    portable_gemm(const __grid_constant__ Problem p, const TileOrder order, int prefetch_steps) {
  constexpr int kW = kWeights / 16, kT = kTokens / 8;
  using Work = Warp<Format, kW, kT>;

  const int k_warps = blockDim.x / 32, k_warp = threadIdx.x / 32;
  const int steps = ceil_div(p.k, kStep);
  TileIndex first = order[blockIdx.x];
  first.m = (first.m * blockDim.y + threadIdx.y) * kTokens;
  first.n = (first.n * blockDim.z + threadIdx.z) * kWeights;
  const Work work(p, first, std::make_integer_sequence<int, kW>(),
                  std::make_integer_sequence<int, kT>());

#pragma unroll 1
  for (int i = 0; i < prefetch_steps; ++i) {
#pragma unroll
    for (const auto& weights : work.weights) weights.prefetch(k_warp + i * k_warps);
  }
  pdl_wait();
  pdl_trigger();

  // Two steps are in flight if they fit in two fifths of the registers. A buffer is refilled as
  // soon as it has been used.
  constexpr int kRegisters = 2048 / max_warps(kTokens);
  constexpr int kDepth = 2 * sizeof(typename Work::Raw) / 4 <= kRegisters * 2 / 5 ? 2 : 1;
  typename Work::Raw raw[kDepth];
#pragma unroll
  for (int i = 0; i < kDepth; ++i) work.load(k_warp + i * k_warps, raw[i]);
  const SharedAlpha alpha(p);
  typename Work::Sums sums = {};
#pragma unroll 1
  for (int step = k_warp; step < steps; step += kDepth * k_warps) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      // The branch also keeps the compiler from gathering all loads at the end of the loop.
      if (i > 0 && step + i * k_warps >= steps) break;
      work.accumulate(raw[i], sums);
      work.load(step + (kDepth + i) * k_warps, raw[i]);
    }
  }

  constexpr int kPitch = sums_pitch(kWeights), kPart = kTokens * kPitch;
  extern __shared__ float shared_sums[];
  float* parts = shared_sums + (threadIdx.z * blockDim.y + threadIdx.y) * k_warps * kPart;
#pragma unroll
  for (int i = 0; i < kW * kT * 4; ++i) {
    const int w = i / 4 / kT, t = i / 4 % kT, element = i % 4;
    const int token = 8 * t + 2 * quad_lane() + element % 2;
    const int weight = 16 * w + quad_row() + element / 2 * 8;
    parts[k_warp * kPart + token * kPitch + weight] = sums[w][t][element];
  }
  __syncthreads();

  const int weight = threadIdx.x % kWeights;
  const int stored_row = weight_row<Format>(first.n + weight);
  if (stored_row >= p.n) return;
  const int column =
      p.b_layout == WeightLayout::kRowMajor ? stored_row : unshuffled_row(stored_row);
  const float bias = column_bias(p, column);
  const int tokens = min(kTokens, p.m - first.m);
#pragma unroll 1
  for (int token = threadIdx.x / kWeights; token < tokens; token += blockDim.x / kWeights) {
    float sum = 0.0f;
#pragma unroll 4
    for (int part = 0; part < k_warps; ++part) sum += parts[part * kPart + token * kPitch + weight];
    const int row = first.m + token;
    const float value = fmaf(sum, alpha.times(Format::kGain) * row_alpha(p, row), bias);
    *output_at(p, first.batch, row, column) = round_pair(p, value, 0.0f);
  }
}

template <class Format, int kTile = 0>
cudaError_t run_format(const Problem& p, const Plan& plan, const LaunchContext& context) {
  if constexpr (kTile == kWarpTileCount) {
    return cudaErrorInvalidValue;
  } else {
    if (plan.warp_tile != kTile) return run_format<Format, kTile + 1>(p, plan, context);
    constexpr int kWeights = kWarpTiles[kTile].weights, kTokens = kWarpTiles[kTile].tokens;
    const uint32_t rows = Format::kStridedRows ? round_up(uint32_t(p.n), 128u) : p.n;
    const int64_t m_tiles = ceil_div(uint32_t(p.m), uint32_t(kTokens * plan.m_warps));
    const int64_t n_tiles = ceil_div(rows, uint32_t(kWeights * plan.n_warps));
    if (m_tiles * n_tiles * p.batch > INT32_MAX) return cudaErrorInvalidConfiguration;
    const TileOrder order(m_tiles, n_tiles, p.batch, 8);
    const int warps = plan.k_warps * plan.m_warps * plan.n_warps;
    const LaunchConfig config{
        dim3(order.count()), dim3(32 * plan.k_warps, plan.m_warps, plan.n_warps),
        warps * kTokens * sums_pitch(kWeights) * sizeof(float), context.stream, context.pdl};
    return launch<portable_gemm<Format, kWeights, kTokens>>(config, p, order, plan.prefetch_steps);
  }
}

}  // namespace

cudaError_t run(const Problem& p, const Plan& plan, const LaunchContext& context) {
  switch (p.format) {
    case Format::kFp8:
      return p.a.type == Fp8Type::kE4m3 && p.b.type == Fp8Type::kE4m3
                 ? run_format<Fp8Format<true, false>>(p, plan, context)
                 : run_format<Fp8Format<false, false>>(p, plan, context);
    case Format::kFp8Groupwise:
      return run_format<Fp8Format<false, true>>(p, plan, context);
    case Format::kMxfp8:
      return run_format<BlockScaledFormat<Mxfp8>>(p, plan, context);
    case Format::kNvfp4:
      return run_format<BlockScaledFormat<Nvfp4>>(p, plan, context);
    case Format::kMxfp4:
      return run_format<BlockScaledFormat<Mxfp4>>(p, plan, context);
    case Format::kBf16Nvfp4:
      return run_format<PackedFormat>(p, plan, context);
  }
  return cudaErrorInvalidValue;
}

}  // namespace flashinfer::gemm::portable
