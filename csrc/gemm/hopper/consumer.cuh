// The mainloop: two warpgroups multiply the stages of one job after another, and store the results.
#pragma once

#include "csrc/common/pdl.cuh"
#include "csrc/gemm/hopper/epilogue.cuh"
#include "csrc/gemm/hopper/exchange.cuh"
#include "csrc/gemm/hopper/tails.cuh"

namespace flashinfer::gemm::hopper {

template <class Multiplier>
__device__ __forceinline__ void consume(const Params& params, int warp) {
  constexpr Format kFormat = Multiplier::kFormat;
  constexpr int kTokens = Multiplier::kTokens;
  constexpr bool kManyJobs = takes_many_jobs(kFormat, kTokens);
  const Plan& plan = params.plan;
  const Share share(params);
  const uint32_t shared = start_of_shared();
  set_up_barriers(params, share, shared, warp);
  meet_after_set_up(plan);
  claim_registers<consumer_registers(kFormat, kTokens)>();

  const Ring ring(shared, params);
  const Seat seat(warp, plan.turns);
  const TailPost<kFormat, kTokens> post(params, share, warp);
  Reader reader(ring, plan, share, seat);
  Multiplier multiplier(params, seat);

  Job job = share.first_job<kManyJobs>(params);
  int step = job.first_step + seat.turn;
  multiplier.move_to(job.first);
  Exchange<kFormat, kTokens> exchange(params, share, job.first, seat, shared);
  // A narrow tile's block tends to start early. The others have no time for this yet.
  if (is_narrow(kTokens)) exchange.prepare();
  if (plan.cluster_size() > 1) wait_for_cluster();
  pdl_wait();
  if (plan.lead == kAtOnce) pdl_trigger();
  multiplier.start_loads(step);
  if (!is_narrow(kTokens)) exchange.prepare();

  for (bool goes_on = true; goes_on;) {
    const SharedAlpha alpha(params.problem);
    float sums[kTokens / 2];  // in the order of wgmma.cuh
    multiplier.multiply(plan, {step, job.end_step}, reader, alpha, sums, [&](auto multiply_step) {
#pragma unroll 1
      while (step < job.end_step) {
#pragma unroll
        for (int i = 0; i < Multiplier::kUnroll; ++i, step += plan.turns) {
          if (i > 0 && step >= job.end_step) return;
          multiply_step(step);
        }
      }
    });

    const Job done = job;
    goes_on = kManyJobs && !job.is_last();
    if (rarely(goes_on)) {
      job = share.next_job(params, done);
      // The warpgroups go on taking turns.
      step += job.first_step - done.end_step;
      multiplier.move_to(job.first);
      multiplier.start_loads(step);
    }
    if (kManyJobs && rarely(done.number >= params.first_tail)) {
      if (done.number < params.first_head) {
        post.send(done, sums);
        continue;
      }
      post.receive(done, sums);
    }
    apply_row_alpha_and_bias<kFormat, kTokens>(params.problem, done.first, seat,
                                               share.part + seat.turn == 0, sums);
    if constexpr (kTokens <= kMaxExchangeTokens) {
      if (kTokens < kMinTmaStoreTokens || !plan.stores_by_tma()) {
        exchange.send(sums);
        exchange.store();
        return;  // It was the block's only job.
      }
    }
    if constexpr (kTokens >= kMinTmaStoreTokens) {
      store_by_tma<kFormat, kTokens>(params, done.first, seat, sums,
                                     shared + plan.stages * params.stage_bytes);
    }
  }
  wait_for_tma_stores();
}

}  // namespace flashinfer::gemm::hopper
