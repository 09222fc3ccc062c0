// The constants of cost_model.cc, fitted on an H200. Times are in microseconds.
// //benchmarks/planner:refit rewrites the values, and needs each to be positive and on its own
// line.
#pragma once

namespace flashinfer::gemm::hopper {

struct CostConstants {
  // What the consumers need for 128 of K of 128 weights, besides the tensor cores' time. A number
  // in a name is the widest tile that it is for.
  float step_fp8_64 = 0.0672f;
  float step_fp8_256 = 0.0842f;
  float step_groupwise_16 = 0.0817f;
  float step_groupwise_32 = 0.112f;
  float step_groupwise_256 = 0.0713f;
  float step_to_fp8_32 = 0.0864f;
  float step_to_fp8_64 = 0.119f;
  float step_to_fp8_256 = 0.126f;
  float step_from_fp8_16 = 0.155f;
  float step_from_fp8_128 = 0.162f;
  float step_from_fp8_256 = 0.141f;
  float step_scaled_64 = 0.214f;
  float step_scaled_128 = 0.229f;
  float step_packed_8 = 0.103f;
  float step_packed_16 = 0.101f;
  float step_packed_256 = 0.120f;
  float step_8bit_16 = 0.118f;
  float step_8bit_128 = 0.195f;
  float step_8bit_256 = 0.223f;
  float step_4bit_8 = 0.125f;
  float step_4bit_16 = 0.139f;
  float step_4bit_256 = 0.152f;
  float low_tile_loss = 0.0652f;  // in strips
  float exposed_step = 1.53f;     // that time again, times this, is never hidden

  // The tensor cores' time for the same, for each token.
  float token_fp8 = 0.00132f;
  float token_groupwise = 0.00179f;
  float token_to_fp8 = 0.00165f;
  float token_scaled = 0.00322f;
  float token_widened = 0.00321f;

  // Filling a stage.
  float sm_load_per_byte = 5.95e-06f;
  float helpers_step_8 = 0.137f;
  float helpers_step_16 = 0.437f;
  float load_latency = 0.750f;
  float stage_held_fp8 = 1.09f;       // in steps
  float stage_held_widened = 0.811f;  // in steps

  // The share by which the clock drops when all SMs work.
  float throttling_fp8 = 0.125f;
  float throttling_widened = 0.0885f;

  // From these blocks per SM on, blocks that may share an SM do so while others stand idle. They
  // lose a share of their time, and end apart if reading B takes longer than `drift_from`.
  float crowding_fill_small_clusters = 0.758f;
  float crowding_fill_large_clusters = 0.523f;
  float crowding_loss_pairs = 0.0876f;
  float crowding_loss_large_clusters = 0.179f;
  float crowding_loss_many_tokens = 0.103f;  // at any fill, if the tokens take several tiles
  float drift_from = 18.1f;
  float drift_loss = 0.111f;

  // Memory. Few blocks are spread unevenly over its ports, which shows after `uneven_from`.
  float even_fill = 1.55f;
  float uneven_from = 0.526f;
  float uneven_loss_shared_sm = 0.0244f;
  float uneven_loss_own_sm = 0.332f;
  float idle_round_loss = 0.361f;
  float small_blocks_gain = 0.0379f;

  // L2. Neighbours' requests for the same lines are merged, but less so if they differ in K.
  float l2_per_byte = 3.55e-08f;
  float l2_per_byte_split = 5.02e-08f;
  float l2_per_byte_tails = 7.04e-08f;

  // The shares of the mainloop that depend on how many blocks load the same tokens.
  float pair_gain = 0.0269f;
  float pair_gain_transposed = 0.0741f;
  float half_tile_loss_transposed = 0.0841f;

  // The share of a tile's time that a block loses with no second one on its SM.
  float odd_round_fp8 = 0.935f;
  float odd_round_widened = 0.643f;

  // Starting.
  float start = 1.16f;
  float start_steps = 0.755f;  // in steps
  float start_gain_half_gpu = 0.0589f;
  float start_own_sm = 0.375f;
  float start_own_sm_split = 0.605f;
  float start_doubled_up = 0.173f;
  float start_pair = 0.632f;
  float restart = 1.47f;
  float restart_shared_sm = 0.756f;
  float widening_start = 1.05f;
  float widening_bytes_per_value = 3.09f;

  // Storing a tile.
  float store_per_token_tma = 0.00700f;
  float store_per_token_reduced = 0.0121f;
  float send_per_token = 0.0122f;
  float send_per_block = 0.0778f;
  float add_turns = 0.0629f;
  float swap_strips = 0.238f;
  float reduce_with_helpers = 0.0879f;
  float store_narrow_shared_sm = 0.0659f;
  float store_narrow_own_sm = 0.117f;

  // Tails.
  float tail_send = 0.206f;
  float tail_send_per_token = 0.0131f;
  float tails_receive = 0.771f;
  float tail_receive = 0.180f;
  float tail_receive_per_token = 0.00498f;
  float tail_receive_per_token_later = 0.00622f;  // after the first round
};

inline constexpr CostConstants kCostConstants;

}  // namespace flashinfer::gemm::hopper
