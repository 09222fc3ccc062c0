// Sends CUTLASS's calls of cuTensorMapEncodeTiled to tensor_maps.h. It must come before any other
// header of CUTLASS.
#pragma once

#include "csrc/gemm/blackwell/tensor_maps.h"
#include "cutlass/cuda_host_adapter.hpp"

#undef CUTLASS_CUDA_DRIVER_WRAPPER_CALL
#define CUTLASS_CUDA_DRIVER_WRAPPER_CALL(function) FLASHINFER_CUTLASS_##function
#define FLASHINFER_CUTLASS_cuTensorMapEncodeTiled ::flashinfer::gemm::blackwell::encode_tensor_map
#define FLASHINFER_CUTLASS_cuTensorMapEncodeIm2col ::cutlass::call_cuTensorMapEncodeIm2col
