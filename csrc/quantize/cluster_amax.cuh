// The largest magnitude in a cluster of thread blocks, which has at most 32 warps in all.
#pragma once

#include "csrc/quantize/amax.cuh"

namespace flashinfer::quantize {

// Every thread must make one, and later call `of` once. Each warp sends its maximum to every block,
// so no block waits for more than one message's flight. An image below 9.0 has no clusters.
class ClusterAmax {
 public:
  __device__ __forceinline__ explicit ClusterAmax(uint32_t blocks) : blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ == 1) return;
    if (threadIdx.x == 0) {
      asm volatile(
          "mbarrier.init.shared.b64 [%0], 1;\n"
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\n"
          "fence.mbarrier_init.release.cluster;" ::"r"(address(&mailbox().arrivals)),
          "r"(warps() * uint32_t{sizeof(float)})
          : "memory");
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#endif
  }

  __device__ __forceinline__ float of(float amax) const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      const uint32_t lane = threadIdx.x % 32;
      const uint32_t warp = ((blockIdx.x & (blocks_ - 1)) * blockDim.x + threadIdx.x) / 32;
      amax = warp_amax(amax);
      asm volatile("barrier.cluster.wait.aligned;" ::: "memory");  // All mailboxes are ready.
      if (lane < blocks_) {
        asm volatile(
            "{ .reg .b32 slot, arrivals;\n"
            "mapa.shared::cluster.u32 slot, %0, %2;\n"
            "mapa.shared::cluster.u32 arrivals, %1, %2;\n"
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [slot], %3, [arrivals]; }" ::
                "r"(address(&mailbox().of_warp[warp])),
            "r"(address(&mailbox().arrivals)), "r"(lane), "f"(amax)
            : "memory");
      }
      for (uint32_t full = 0; !full;) {
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; "
            "}"
            : "=r"(full)
            : "r"(address(&mailbox().arrivals))
            : "memory");
      }
      return warp_amax(lane < warps() ? mailbox().of_warp[lane] : 0.0f);
    }
#endif
    return blockDim.x == 32 ? warp_amax(amax) : block_amax(amax);
  }

 private:
  struct Mailbox {
    uint64_t arrivals;
    float of_warp[32];
  };

  static __device__ __forceinline__ Mailbox& mailbox() {
    __shared__ Mailbox shared;
    return shared;
  }

  static __device__ __forceinline__ uint32_t address(const void* shared) {
    return __cvta_generic_to_shared(shared);
  }

  __device__ __forceinline__ uint32_t warps() const { return blocks_ * blockDim.x / 32; }

  uint32_t blocks_;  // A power of two.
};

}  // namespace flashinfer::quantize
