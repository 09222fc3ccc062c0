// Describes a grouped problem's tensors to TMA, and launches.

#include "csrc/gemm/hopper/encoder.h"
#include "csrc/gemm/hopper/grouped/params.h"
#include "csrc/gemm/pack_weights.h"

namespace flashinfer::gemm::hopper::grouped {
namespace {

// A box is one half of a tile.
void describe_weights(Encoder& encode, Params& params) {
  const Problem& p = params.problem;
  const OperandTraits weights = weights_of(p.format);
  const Stage stage = stage_of(p.format, params.plan.block);
  const int height = half_weights(params.plan.block);
  const auto describe_tiles = [&](CUtensorMap* map, const void* data, int64_t row_bytes, int rows,
                                  int box_bytes, int box_rows, int64_t stride) {
    encode(map, data, kEights, 0,
           {{row_bytes / 8, 0, box_bytes / box_rows / 8},
            {rows, row_bytes, box_rows},
            batches(p, stride)});
  };
  if (weights.packing == Packing::kTiles) {
    const int64_t across = ceil_div(p.k, kPackedTileColumns);
    const int down = ceil_div(p.n, kPackedTileRows), box_rows = height / kPackedTileRows;
    describe_tiles(&params.weights, p.b.data, across * kPackedTileValueBytes, down,
                   stage.half_value_bytes, box_rows, p.b.batch_stride);
    describe_tiles(&params.weight_scales, p.b.scales, across * packed_tile_scale_bytes(weights),
                   down, stage.half_scale_bytes, box_rows, p.b.scale_batch_stride);
    return;
  }
  const int width = weights.bytes(stage.k);
  encode(&params.weights, p.b.data, kBytes, width,
         {{weights.bytes(p.k), 0, width},
          {p.n, p.b.row_stride, height},
          batches(p, p.b.batch_stride)});
  if (weights.has_swizzled_scales()) {
    describe_tiles(&params.weight_scales, p.b.scales,
                   ceil_div(int64_t{p.k}, 4 * weights.block) * kScaleTileBytes, ceil_div(p.n, 128),
                   stage.half_scale_bytes, 1, p.b.scale_batch_stride);
  }
}

void describe_tokens(Encoder& encode, Params& params, void* workspace) {
  const Problem& p = params.problem;
  if (tokens_of(p.format).has_swizzled_scales()) {
    params.tokens = static_cast<const uint8_t*>(workspace) + kCounterBytes;
    params.token_stride = params.token_bytes = 2 * widened_row_length(p.k);
  } else {
    params.tokens = static_cast<const uint8_t*>(p.a.data);
    params.token_stride = p.a.row_stride;
    params.token_bytes = tokens_of(p.format).bytes(p.k);
    params.token_rows = params.fusion.choices.ids ? nullptr : p.groups.a_rows;
  }
  if (params.plan.tokens_by_tma) {
    encode(&params.token_map, params.tokens, kBytes, 128,
           {{params.token_bytes, 0, 128}, {p.m, params.token_stride, 16}, {1, 0, 1}});
  }
}

}  // namespace

cudaError_t run(const Problem& p, const Fusion& fusion, const Device& device, const Plan& plan,
                const LaunchContext& context) {
  Params params{};
  params.problem = p;
  params.fusion = fusion;
  params.plan = plan;
  if (!context.pdl) params.plan.prefetch = 0;
  params.schedule = schedule_of(p, fusion, plan);
  params.shared = shared_layout(p, plan);
  params.row_scales = fusion.token_scales ? fusion.token_scales : p.epilogue.row_scales;
  params.columns = fusion.gated ? p.n / 2 : p.n;
  params.second_half = fusion.gated ? p.n / 2 : half_weights(plan.block);
  params.steps = ceil_div(p.k, stage_of(p.format, plan.block).k);
  params.split = Divisor(plan.split);
  params.counter = static_cast<unsigned long long*>(context.workspace);

  Encoder encode(device);
  describe_weights(encode, params);
  describe_tokens(encode, params, context.workspace);
  FLASHINFER_TRY(encode.status);
  return launch_format<Kernel>(p.format, params, context);
}

}  // namespace flashinfer::gemm::hopper::grouped
