// The GEMM for every GPU from 8.0 up: mma.sync on operands that go from global memory to registers
// and are widened there. Weights take the 16-row side of the MMA and tokens the 8-row side, so one
// token wastes little. Warps never wait for each other until they add up their parts of K.
#include "csrc/common/launch.cuh"
#include "csrc/gemm/output.cuh"
#include "csrc/gemm/portable/plan.h"
#include "csrc/gemm/portable/routes.cuh"
#include "csrc/gemm/portable/warp.cuh"

namespace flashinfer::gemm::portable {
namespace {

// A warp's sums in shared memory are [token][weight], padded against bank conflicts.
__host__ __device__ constexpr int sums_pitch(int weights) { return weights + 4; }

// The warps that split a tile's K leave their sums in shared memory, and then share out the adding.
template <class Route, int kW, int kT>
__device__ __forceinline__ void add_up_and_store(const Problem& p, TileIndex first, float alpha,
                                                 const float (&sums)[kW][kT][4]) {
  constexpr int kWeights = 16 * kW, kTokens = 8 * kT;
  const int k_warps = blockDim.x / 32, k_warp = threadIdx.x / 32;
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
  const int stored_row = weight_row<Route>(first.n + weight);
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
    const float value[2] = {
        fmaf(sum, p.epilogue.row_scales ? alpha * row_alpha(p, row) : alpha, bias)};
    uint32_t rounded;
    round_pairs<1>(p, value, &rounded);
    *output_at(p, first.batch, row, column) = rounded;
  }
}

// A block is 32 * k_warps by m_warps by n_warps threads.
template <class Route, int kWeights, int kTokens>
__global__ void __launch_bounds__(32 * max_warps(kTokens), 1)
    portable_gemm(const __grid_constant__ Problem p, const TileOrder order, int prefetch_steps) {
  constexpr int kW = kWeights / 16, kT = kTokens / 8;
  using Work = Warp<Route, kW, kT>;

  const int k_warps = blockDim.x / 32, k_warp = threadIdx.x / 32;
  const int steps = ceil_div(p.k, kStep);
  TileIndex first = order[blockIdx.x];
  first.m = (first.m * blockDim.y + threadIdx.y) * kTokens;
  first.n = (first.n * blockDim.z + threadIdx.z) * kWeights;
  const Work work(p, first);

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

  add_up_and_store<Route, kW, kT>(p, first, alpha.times(Route::kGain), sums);
}

template <class Route, int kTile = 0>
cudaError_t launch_gemm(const Problem& p, const Plan& plan, const LaunchContext& context) {
  if constexpr (kTile == kWarpTileCount) {
    return cudaErrorInvalidValue;
  } else {
    if (plan.warp_tile != kTile) return launch_gemm<Route, kTile + 1>(p, plan, context);
    constexpr int kWeights = kWarpTiles[kTile].weights, kTokens = kWarpTiles[kTile].tokens;
    const uint32_t rows = Route::kStridedRows ? round_up(uint32_t(p.n), 128u) : p.n;
    const int64_t m_tiles = ceil_div(uint32_t(p.m), uint32_t(kTokens * plan.m_warps));
    const int64_t n_tiles = ceil_div(rows, uint32_t(kWeights * plan.n_warps));
    if (m_tiles * n_tiles * p.batch > INT32_MAX) return cudaErrorInvalidConfiguration;
    const TileOrder order(m_tiles, n_tiles, p.batch, 8);
    const int warps = plan.k_warps * plan.m_warps * plan.n_warps;
    const LaunchConfig config{
        dim3(order.count()), dim3(32 * plan.k_warps, plan.m_warps, plan.n_warps),
        warps * kTokens * sums_pitch(kWeights) * sizeof(float), context.stream, context.pdl};
    return launch<portable_gemm<Route, kWeights, kTokens>>(config, p, order, plan.prefetch_steps);
  }
}

}  // namespace

cudaError_t run(const Problem& p, const Plan& plan, const LaunchContext& context) {
  switch (p.format) {
    case Format::kFp8:
      return p.a.type == Fp8Type::kE4m3 && p.b.type == Fp8Type::kE4m3
                 ? launch_gemm<Fp8Route<true, false>>(p, plan, context)
                 : launch_gemm<Fp8Route<false, false>>(p, plan, context);
    case Format::kFp8Groupwise:
      return launch_gemm<Fp8Route<false, true>>(p, plan, context);
    case Format::kMxfp8:
      return launch_gemm<BlockScaledRoute<Mxfp8>>(p, plan, context);
    case Format::kNvfp4:
      return launch_gemm<BlockScaledRoute<Nvfp4>>(p, plan, context);
    case Format::kMxfp4:
      return launch_gemm<BlockScaledRoute<Mxfp4>>(p, plan, context);
    case Format::kBf16Nvfp4:
      return launch_gemm<PackedRoute>(p, plan, context);
  }
  return cudaErrorInvalidValue;
}

}  // namespace flashinfer::gemm::portable
