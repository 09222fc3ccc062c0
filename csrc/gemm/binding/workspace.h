// The scratch memory of one launch.
#pragma once

#include <cstddef>

#include "csrc/common/binding.h"

namespace flashinfer::gemm {

// An eager launch borrows it from PyTorch's allocator, which orders its reuse on the stream.
//
// During a capture that allocator would hand the same bytes to every graph of a pool, and two of
// them may be replayed at once. So a captured launch gets memory that belongs to its graph, unless
// `pooled` says that the graph keeps other temporaries in its pool anyway.
class Workspace {
 public:
  // The device must be the current one. Raises MemoryError if there is no room.
  Workspace(size_t bytes, int device, cudaStream_t stream, bool pooled);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  cudaStream_t stream_;
  tvm::ffi::Tensor borrowed_;
  bool is_graph_allocation_ = false;
};

}  // namespace flashinfer::gemm
