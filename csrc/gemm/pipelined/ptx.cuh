// Copies from global to shared memory that bypass the registers, and loads from shared memory.
// Addresses in shared memory are 32-bit numbers, so that the compiler folds offsets into them.
#pragma once

#include <cstdint>

#include "csrc/gemm/pipelined/plan.h"

namespace flashinfer::gemm::pipelined {

// If `wanted`, starts copying 16 or 4 bytes from `start + offset`. Unless `exists`, it reads
// nothing and writes zeros. Given the sum, the compiler would spend registers on ways to reach it.
template <int kBytes>
__device__ __forceinline__ void copy_async(uint32_t to, const void* start, int64_t offset,
                                           bool exists, bool wanted = true) {
#define FLASHINFER_COPY(instruction)                                               \
  asm volatile(                                                                    \
      "{\n.reg .pred zero, wanted;\n.reg .b64 from;\nadd.s64 from, %1, %2;\n"      \
      "setp.eq.u32 zero, %4, 0;\nsetp.ne.u32 wanted, %5, 0;\n@wanted " instruction \
      " [%0], [from], %3, zero;\n}" ::"r"(to),                                     \
      "l"(start), "l"(offset), "n"(kBytes), "r"(uint32_t{exists}), "r"(uint32_t{wanted}))
  if constexpr (kBytes == 16) {
    FLASHINFER_COPY("cp.async.cg.shared.global.L2::128B");
  } else {
    FLASHINFER_COPY("cp.async.ca.shared.global");
  }
#undef FLASHINFER_COPY
}

// The same for chunk `first + more` of a matrix, where a chunk is 16 bytes. A row's first chunk
// takes half the registers that its address would.
__device__ __forceinline__ void copy_chunk(uint32_t to, const void* matrix, uint32_t first,
                                           uint32_t more, bool exists, bool wanted = true) {
  int64_t offset;
  asm("{\n.reg .b32 chunk;\nadd.u32 chunk, %1, %2;\nmul.wide.u32 %0, chunk, 16;\n}"
      : "=l"(offset)
      : "r"(first), "r"(more));
  copy_async<16>(to, matrix, offset, exists, wanted);
}

// Ends a group of copies.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits until no more than the latest kPending groups of this thread are on their way.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

template <int kWords>
__device__ __forceinline__ void load_shared(uint32_t* words, uint32_t from) {
  if constexpr (kWords == 4) {
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(from));
  } else if constexpr (kWords == 2) {
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(from));
  } else {
    static_assert(kWords == 1, "a load has 1, 2 or 4 words");
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(words[0]) : "r"(from));
  }
}

// Lane 8i + g names 16 bytes, and word i of lane 4g + t becomes their word t.
__device__ __forceinline__ void load_matrices(uint32_t* words, uint32_t from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(from));
}

// mma.cuh's instruction for E4M3, on 32 of K.
__device__ __forceinline__ void mma_e4m3(float* sums, const uint32_t (&weights)[4],
                                         const uint32_t* tokens) {
  asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "r"(tokens[0]),
        "r"(tokens[1]));
}

// A block is 32 lanes by the warps of a team by the teams. Lane 4g + t is lane t of quad g.
__device__ __forceinline__ int lane() { return threadIdx.x; }
__device__ __forceinline__ int quad() { return threadIdx.x / 4; }
__device__ __forceinline__ int lane_in_quad() { return threadIdx.x % 4; }
__device__ __forceinline__ int warp() { return threadIdx.y; }
__device__ __forceinline__ int team() { return threadIdx.z; }
__device__ __forceinline__ int team_warps() { return blockDim.y; }
__device__ __forceinline__ int teams() { return blockDim.z; }

// Hides where a value came from. The assembler would otherwise work it out again in every step, to
// save its register.
__device__ __forceinline__ uint32_t pinned(uint32_t value) {
  return __shfl_sync(~0u, value, lane());
}

// Tells the assembler that all lanes have this value, which then needs none of their registers.
__device__ __forceinline__ int uniform(int value) { return __reduce_max_sync(~0u, value); }

// In round r a team takes step r + team(). This gives the first round in which that step starts at
// `k` or later.
__device__ __forceinline__ int rounds_within(int k) {
  return pinned(ceil_div(uint32_t(k + kStep), kStep) - 1 - team());
}

}  // namespace flashinfer::gemm::pipelined
