// The constants of cost_model.cc, for an H100. Times are in microseconds.
// //benchmarks/planner:refit rewrites the values, and needs each to be positive and on its own
// line.
#pragma once

namespace flashinfer::gemm::hopper {

struct CostConstants {
  // What the consumers need for 128 of K of 128 weights, besides the tensor cores' time. A number
  // in a name is the widest tile that it is for.
  float step_fp8_64 = 0.0810f;
  float step_fp8_256 = 0.0827f;
  float step_groupwise_16 = 0.0867f;
  float step_groupwise_32 = 0.101f;
  float step_groupwise_256 = 0.0534f;
  float step_to_fp8_32 = 0.0811f;
  float step_to_fp8_64 = 0.105f;
  float step_to_fp8_256 = 0.123f;
  float step_from_fp8_16 = 0.153f;
  float step_from_fp8_128 = 0.161f;
  float step_from_fp8_256 = 0.139f;
  float step_scaled_64 = 0.191f;
  float step_scaled_128 = 0.204f;
  float step_packed_8 = 0.108f;
  float step_packed_16 = 0.116f;
  float step_packed_256 = 0.122f;
  float step_8bit_16 = 0.124f;
  float step_8bit_128 = 0.190f;
  float step_8bit_256 = 0.195f;
  float step_4bit_8 = 0.130f;
  float step_4bit_16 = 0.146f;
  float step_4bit_256 = 0.158f;
  float low_tile_loss = 0.0677f;  // in strips
  float exposed_step = 1.54f;     // that time again, times this, is never hidden

  // The tensor cores' time for the same, for each token.
  float token_fp8 = 0.00128f;
  float token_groupwise = 0.00188f;
  float token_to_fp8 = 0.00140f;
  float token_scaled = 0.00389f;
  float token_widened = 0.00313f;

  // Filling a stage.
  float sm_load_per_byte = 5.62e-06f;
  float helpers_step_8 = 0.196f;
  float helpers_step_16 = 0.449f;
  float load_latency = 0.609f;
  float stage_held_fp8 = 0.698f;     // in steps
  float stage_held_widened = 1.09f;  // in steps

  // The share by which the clock drops when all SMs work.
  float throttling_fp8 = 0.200f;
  float throttling_widened = 0.0984f;

  // From these blocks per SM on, blocks that may share an SM do so while others stand idle. They
  // lose a share of their time, and end apart if reading B takes longer than `drift_from`.
  float crowding_fill_small_clusters = 0.727f;
  float crowding_fill_large_clusters = 0.591f;
  float crowding_loss_pairs = 0.104f;
  float crowding_loss_large_clusters = 0.168f;
  float crowding_loss_many_tokens = 0.134f;  // at any fill, if the tokens take several tiles
  float drift_from = 16.5f;
  float drift_loss = 0.123f;

  // Memory. Few blocks are spread unevenly over its ports, which shows after `uneven_from`.
  float even_fill = 1.39f;
  float uneven_from = 1.45f;
  float uneven_loss_shared_sm = 0.0361f;
  float uneven_loss_own_sm = 0.346f;
  float idle_round_loss = 0.157f;
  float small_blocks_gain = 0.0375f;

  // L2. Neighbours' requests for the same lines are merged, but less so if they differ in K.
  float l2_per_byte = 3.65e-08f;
  float l2_per_byte_split = 5.50e-08f;
  float l2_per_byte_tails = 5.45e-08f;

  // The shares of the mainloop that depend on how many blocks load the same tokens.
  float pair_gain = 0.0307f;
  float pair_gain_transposed = 0.0945f;
  float half_tile_loss_transposed = 0.128f;

  // The share of a tile's time that a block loses with no second one on its SM.
  float odd_round_fp8 = 0.690f;
  float odd_round_widened = 0.545f;

  // Starting.
  float start = 1.08f;
  float start_steps = 0.747f;  // in steps
  float start_gain_half_gpu = 0.0606f;
  float start_own_sm = 0.471f;
  float start_own_sm_split = 0.569f;
  float start_doubled_up = 0.238f;
  float start_pair = 0.521f;
  float restart = 1.25f;
  float restart_shared_sm = 0.546f;
  float widening_start = 0.926f;
  float widening_bytes_per_value = 3.27f;

  // Storing a tile.
  float store_per_token_tma = 0.00817f;
  float store_per_token_reduced = 0.0118f;
  float send_per_token = 0.0138f;
  float send_per_block = 0.0937f;
  float add_turns = 0.0935f;
  float swap_strips = 0.0767f;
  float reduce_with_helpers = 0.102f;
  float store_narrow_shared_sm = 0.0857f;
  float store_narrow_own_sm = 0.191f;

  // Tails.
  float tail_send = 0.218f;
  float tail_send_per_token = 0.0126f;
  float tails_receive = 0.767f;
  float tail_receive = 0.155f;
  float tail_receive_per_token = 0.00584f;
  float tail_receive_per_token_later = 0.00656f;  // after the first round
};

inline constexpr CostConstants kCostConstants;

}  // namespace flashinfer::gemm::hopper
