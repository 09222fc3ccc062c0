// Launches a kernel, with PDL only if the image that the driver loaded for it holds the wait.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>

#include "csrc/common/pdl.cuh"

// Returns from the enclosing function if a CUDA runtime call fails.
#define FLASHINFER_TRY(call)                                                        \
  do {                                                                              \
    if (const cudaError_t status_ = (call); status_ != cudaSuccess) return status_; \
  } while (0)

namespace flashinfer {

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
  bool pdl = false;  // A request: it has no effect on an image without the wait.
  dim3 cluster = dim3(1, 1, 1);
};

// Prepares `Kernel` for the current device, once: lifts its limit on dynamic shared memory to all
// that the device allows. Tells whether the loaded image waits. The GPU's own version cannot tell
// that, since a Hopper may be running PTX that was built for 8.9.
template <auto Kernel>
cudaError_t prepare_kernel(bool* waits) {
  constexpr int kMaxDevices = 128;
  static std::atomic<int> ptx_versions[kMaxDevices];

  int device = 0;
  FLASHINFER_TRY(cudaGetDevice(&device));
  if (device >= kMaxDevices) return cudaErrorInvalidDevice;
  int version = ptx_versions[device].load(std::memory_order_acquire);
  if (version == 0) {
    const void* kernel = reinterpret_cast<const void*>(Kernel);
    cudaFuncAttributes attributes;
    int shared_limit = 0;
    FLASHINFER_TRY(cudaFuncGetAttributes(&attributes, kernel));
    FLASHINFER_TRY(
        cudaDeviceGetAttribute(&shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    FLASHINFER_TRY(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_limit - static_cast<int>(attributes.sharedSizeBytes)));
    version = attributes.ptxVersion;
    ptx_versions[device].store(version, std::memory_order_release);
  }
  *waits = version >= kFirstPdlPtxVersion;
  return cudaSuccess;
}

// Launches `Kernel` on the current device. The kernel must call `pdl_wait`.
template <auto Kernel, typename... Args>
cudaError_t launch(const LaunchConfig& config, const Args&... args) {
  bool waits = false;
  FLASHINFER_TRY(prepare_kernel<Kernel>(&waits));

  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (config.pdl && waits) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (const dim3 cluster = config.cluster; cluster.x * cluster.y * cluster.z > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  const cudaLaunchConfig_t native{config.grid,   config.block, config.shared_bytes,
                                  config.stream, attributes,   count};
  return cudaLaunchKernelEx(&native, Kernel, args...);
}

}  // namespace flashinfer
