// The constants of cost_model.cc, for an H100. Times are in microseconds.
// //benchmarks/planner:refit rewrites the values, and needs each to be positive and on its own
// line.
#pragma once

namespace flashinfer::gemm::hopper {

struct CostConstants {
  // What the consumers need for 128 of K of 128 weights, besides the tensor cores' time. A number
  // in a name is the widest tile that it is for.
  float step_fp8 = 0.076f;
  float step_groupwise_16 = 0.082f;
  float step_groupwise_32 = 0.11f;
  float step_groupwise_256 = 0.075f;
  float step_to_fp8_32 = 0.085f;
  float step_to_fp8_64 = 0.1f;
  float step_to_fp8_256 = 0.09f;
  float step_from_fp8_16 = 0.11f;
  float step_from_fp8_128 = 0.16f;
  float step_from_fp8_256 = 0.17f;
  float step_scaled_64 = 0.18f;
  float step_scaled_128 = 0.18f;
  float step_packed_8 = 0.088f;
  float step_packed_16 = 0.1f;
  float step_packed_256 = 0.13f;
  float step_8bit_16 = 0.11f;
  float step_8bit_128 = 0.2f;
  float step_8bit_256 = 0.23f;
  float step_4bit_8 = 0.092f;
  float step_4bit_16 = 0.12f;
  float step_4bit_256 = 0.13f;
  float low_tile_loss = 0.1f;  // in strips
  float exposed_step = 1.3f;   // that time again, times this, is never hidden

  // The tensor cores' time for the same, for each token.
  float token_fp8 = 0.0014f;
  float token_groupwise = 0.0016f;
  float token_widened = 0.0031f;

  // Filling a stage.
  float sm_load_per_byte = 4.1e-06f;
  float helpers_step_8 = 0.23f;
  float helpers_step_16 = 0.32f;
  float load_latency = 0.49f;
  float stage_held_fp8 = 0.35f;     // in steps
  float stage_held_widened = 1.5f;  // in steps

  // The share by which the clock drops when all SMs work.
  float throttling_fp8 = 0.44f;
  float throttling_widened = 0.1f;

  // From these blocks per SM on, blocks that may share an SM do so while others stand idle. They
  // lose a share of their time, and end apart if reading B takes longer than `drift_from`.
  float crowding_fill_small_clusters = 0.76f;
  float crowding_fill_large_clusters = 0.61f;
  float crowding_loss_pairs = 0.084f;
  float crowding_loss_large_clusters = 0.26f;
  float drift_from = 13.0f;
  float drift_loss = 0.13f;

  // Memory. Few blocks are spread unevenly over its ports, which shows after `uneven_from`.
  float even_fill = 0.88f;
  float uneven_from = 5.5f;
  float uneven_loss_shared_sm = 0.05f;
  float uneven_loss_own_sm = 0.25f;
  float idle_round_loss = 0.12f;
  float small_blocks_gain = 0.035f;

  // L2. Neighbours' requests for the same lines are merged, but less so if they differ in K.
  float l2_per_byte = 3.7e-08f;
  float l2_per_byte_split = 3.9e-08f;
  float l2_per_byte_tails = 7.7e-08f;

  // The shares of the mainloop that depend on how many blocks load the same tokens.
  float pair_gain = 0.034f;
  float pair_gain_transposed = 0.1f;
  float half_tile_loss_transposed = 0.19f;

  // The share of a tile's time that a block loses with no second one on its SM.
  float odd_round_fp8 = 0.58f;
  float odd_round_widened = 0.73f;

  // Starting.
  float start = 1.1f;
  float start_steps = 1.2f;  // in steps
  float start_gain_half_gpu = 0.096f;
  float start_own_sm = 0.5f;
  float start_own_sm_split = 0.65f;
  float start_doubled_up = 0.52f;
  float start_pair = 0.58f;
  float restart = 0.67f;
  float widening_start = 1.3f;
  float widening_bytes_per_value = 2.7f;

  // Storing a tile.
  float store_per_token_tma = 0.007f;
  float store_per_token_reduced = 0.0092f;
  float send_per_token = 0.0095f;
  float send_per_block = 0.058f;
  float swap_strips = 0.15f;
  float reduce_with_helpers = 0.21f;
  float store_narrow_shared_sm = 0.2f;
  float store_narrow_own_sm = 0.12f;

  // Tails.
  float tail_send = 0.2f;
  float tail_send_per_token = 0.0095f;
  float tails_receive = 0.38f;
  float tail_receive = 0.12f;
  float tail_receive_per_token = 0.0092f;
  float tail_receive_per_token_later = 0.0089f;  // after the first round
};

inline constexpr CostConstants kCostConstants;

}  // namespace flashinfer::gemm::hopper
