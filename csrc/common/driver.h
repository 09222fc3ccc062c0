// Calls of CUDA's runtime and driver from the host.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

// Returns from the enclosing function if a CUDA runtime call fails.
#define FLASHINFER_TRY(call)                                                        \
  do {                                                                              \
    if (const cudaError_t status_ = (call); status_ != cudaSuccess) return status_; \
  } while (0)

// A function of the driver as CUDA 12.0 has it, or null. The runtime finds it, once, so that no
// module links the driver's library.
#define FLASHINFER_DRIVER_FUNCTION(name)                                                  \
  [] {                                                                                    \
    static void* const function = [] {                                                    \
      void* found = nullptr;                                                              \
      cudaGetDriverEntryPointByVersion(#name, &found, 12000, cudaEnableDefault, nullptr); \
      return found;                                                                       \
    }();                                                                                  \
    return reinterpret_cast<decltype(&name)>(function);                                   \
  }()
