#include "benchmarks/planner/sweep.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <thread>

namespace flashinfer::gemm::hopper {
namespace {

constexpr size_t kBestPlans = 9, kOtherPlans = 3;
// Calls take their weights from successive parts of the pool, so that L2 never holds them.
constexpr size_t kPoolBytes = size_t{2} << 30;
constexpr size_t kBufferBytes = 256 << 20;
constexpr double kMostMultiplications = 1e11;
constexpr float kReplayMicroseconds = 200;
constexpr int kReplays = 3;
constexpr int kMostTokensWithoutRest = 64;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// Random data matters, since zeros take less power and let the clock rise. The memory lasts as long
// as the process.
std::byte* random_bytes(size_t bytes, uint8_t random_bits, uint8_t set_bits) {
  std::vector<uint8_t> pattern(16 << 20);
  std::minstd_rand random;
  for (uint8_t& byte : pattern) byte = (random() >> 8 & random_bits) | set_bits;
  void* memory;
  check(cudaMalloc(&memory, bytes));
  std::byte* const start = static_cast<std::byte*>(memory);
  for (size_t done = 0; done < bytes; done += pattern.size()) {
    check(cudaMemcpy(start + done, pattern.data(), pattern.size(), cudaMemcpyHostToDevice));
  }
  return start;
}

// Sizes are spread evenly over the logarithms of those that language models have.
Problem random_problem(Format format, std::mt19937& random) {
  const auto size = [&](double least, double most, int multiple) {
    return round_up(int(least * std::pow(most / least, random() * 0x1p-32)), multiple);
  };
  Problem p;
  p.format = format;
  do {
    p.m = size(1, 4096, 1), p.n = size(512, 32768, 128), p.k = size(512, 16384, 128);
  } while (double(p.m) * p.n * p.k > kMostMultiplications);
  return p;
}

class Bench {
 public:
  explicit Bench(const Device& device) : device_(device) {
    check(cudaStreamCreate(&stream_));
    for (cudaEvent_t& event : events_) check(cudaEventCreate(&event));
  }

  // The median time of a call, back to back with others in a CUDA graph.
  float microseconds(const Problem& shape, const Estimate& estimate) {
    const int calls = std::clamp(int(kReplayMicroseconds / estimate.microseconds), 2, 32);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    for (int i = 0; i < calls; ++i) {
      check(run(with_operands(shape), device_, estimate.plan, {stream_, workspace_, true}));
    }
    check(cudaStreamEndCapture(stream_, &graph));
    check(cudaGraphInstantiate(&executable, graph));

    float milliseconds[kReplays];
    check(cudaGraphLaunch(executable, stream_));
    for (int i = 0; i < kReplays; ++i) {
      // Small weights would survive in L2 from one replay to the next.
      check(cudaMemsetAsync(out_, 0, kBufferBytes / 2, stream_));
      check(cudaEventRecord(events_[2 * i], stream_));
      check(cudaGraphLaunch(executable, stream_));
      check(cudaEventRecord(events_[2 * i + 1], stream_));
    }
    check(cudaStreamSynchronize(stream_));
    for (int i = 0; i < kReplays; ++i) {
      check(cudaEventElapsedTime(&milliseconds[i], events_[2 * i], events_[2 * i + 1]));
    }
    check(cudaGraphExecDestroy(executable));
    check(cudaGraphDestroy(graph));
    std::sort(milliseconds, milliseconds + kReplays);
    // A card that has just worked hard runs at a lower clock.
    if (shape.m > kMostTokensWithoutRest) {
      std::this_thread::sleep_for(
          std::chrono::duration<float, std::milli>(kReplays * milliseconds[0]));
    }
    return 1e3f * milliseconds[kReplays / 2] / calls;
  }

 private:
  Operand operand(OperandTraits traits, int k, int rows_log2, size_t offset) const {
    const std::byte* scales = traits.scale != ScaleType::kUe8m0   ? scales_
                              : traits.packing == Packing::kTiles ? drops_
                                                                  : powers_of_two_;
    return {values_ + offset,
            traits.bytes(k),
            0,
            Fp8Type::kE4m3,
            scales + offset / 8,
            traits.scale == ScaleType::kFloat ? rows_log2 : 0,
            ceil_div(k, traits.block),
            1};
  }

  Problem with_operands(Problem p) {
    const size_t bytes = weights_of(p.format).bytes(int64_t{p.n} * p.k);
    if (next_ + bytes > kPoolBytes) next_ = 0;
    p.a = operand(tokens_of(p.format), p.k, 0, 0);
    p.b = operand(weights_of(p.format), p.k, 7, next_);
    next_ += bytes;
    p.out = out_;
    p.out_row_stride = p.n;
    return p;
  }

  const Device device_;
  // These bytes are finite and of moderate size in every encoding that reads them.
  std::byte* const values_ = random_bytes(kPoolBytes, 0x9F, 0x20);
  std::byte* const scales_ = random_bytes(kPoolBytes / 8, 0x07, 0x38);
  std::byte* const powers_of_two_ = random_bytes(kPoolBytes / 8, 0x03, 0x78);
  std::byte* const drops_ = random_bytes(kPoolBytes / 8, 0x03, 0xF8);
  std::byte* const out_ = random_bytes(kBufferBytes, 0, 0);
  std::byte* const workspace_ = random_bytes(kBufferBytes, 0, 0);
  size_t next_ = 0;
  cudaStream_t stream_;
  cudaEvent_t events_[2 * kReplays];
};

// The others come from the rest at random, so that the fit also sees plans that the model
// misjudges.
std::vector<Estimate> plans_to_time(const Problem& p, const Device& device, std::mt19937& random) {
  std::vector<Estimate> plans = all_candidates(p, device);
  std::stable_sort(plans.begin(), plans.end(), [](const Estimate& a, const Estimate& b) {
    return a.microseconds < b.microseconds;
  });
  while (plans.back().microseconds > 2 * plans.front().microseconds) plans.pop_back();
  if (plans.size() > kBestPlans + kOtherPlans) {
    std::shuffle(plans.begin() + kBestPlans, plans.end(), random);
    plans.resize(kBestPlans + kOtherPlans);
  }
  // No plan should gain from its place in the order.
  std::shuffle(plans.begin(), plans.end(), random);
  return plans;
}

}  // namespace

Timings sweep(int problems) {
  Timings timings;
  check(describe_device(0, &timings.device));
  Bench bench(timings.device);
  std::mt19937 shapes, choices;
  // The cost model does not tell fp16 tokens from bf16, and FP8 has the most widths.
  std::vector<Format> formats;
  for (int i = 0; i < kFormatCount; ++i) {
    if (traits_of(Format{i}).tokens != Encoding::kFp16) formats.push_back(Format{i});
    if (is_unscaled(Format{i})) formats.insert(formats.end(), 2, Format{i});
  }
  for (int i = 0; i < problems; ++i) {
    const Problem p = random_problem(formats[i % formats.size()], shapes);
    std::vector<Estimate> plans = plans_to_time(p, timings.device, choices);
    for (Estimate& each : plans) each.microseconds = bench.microseconds(p, each);
    timings.problems.push_back({p, plans});
    if (i % 100 == 99) std::fprintf(stderr, "timed %d of %d problems\n", i + 1, problems);
  }
  return timings;
}

}  // namespace flashinfer::gemm::hopper
