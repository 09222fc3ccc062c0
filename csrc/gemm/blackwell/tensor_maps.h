// Makes CUTLASS's TMA descriptors. By itself, CUTLASS encodes them on a thread that may have no
// context, only asserts that it succeeded, and before 4.9 avoids a fault of the driver's on too
// few drivers and tensors.
#pragma once

#include <cstdint>

#include "csrc/common/driver.h"

namespace flashinfer::gemm::blackwell {

// Whether the first 128 KiB from a tensor's address all belong to it. The arguments are those of
// cuTensorMapEncodeTiled, so the strides are in bytes and start with the second axis.
bool starts_densely(CUtensorMapDataType type, cuuint32_t rank, const cuuint64_t* sizes,
                    const cuuint64_t* strides);

// Stands in for cuTensorMapEncodeTiled. It keeps a failure for `take_tensor_map_status`, and tells
// CUTLASS that all went well.
CUresult encode_tensor_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                           const cuuint64_t* sizes, const cuuint64_t* strides,
                           const cuuint32_t* box, const cuuint32_t* steps,
                           CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill);

// Succeeds if this thread has encoded descriptors since it last asked, and all of them well. None
// at all means that this CUTLASS has found another way to the driver.
cudaError_t take_tensor_map_status();

}  // namespace flashinfer::gemm::blackwell
