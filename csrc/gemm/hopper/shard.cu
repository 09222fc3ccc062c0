// The kernels of some of the formats. This file is compiled once for each shard, side by side.
#include "csrc/gemm/hopper/gemm.cuh"
#include "csrc/gemm/shards.h"

FLASHINFER_COMPILE_SHARD(flashinfer::gemm::hopper::Kernel);
