#include "csrc/gemm/binding/workspace.h"

#include <atomic>
#include <list>
#include <mutex>

namespace flashinfer::gemm {
namespace {

// A server may capture thousands of graphs, so their blocks have a limit on each device. Past it, a
// graph allocates and frees the memory itself, and the driver shares it among the graphs of a
// stream. Such a graph cannot be cloned or nested, and may find no memory when it is replayed.
constexpr size_t kMostBytesInBlocks = size_t{256} << 20;

struct Capture {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

// Memory for the launches that one capture records on one stream, which run one after another.
struct Block {
  int device;
  unsigned long long capture;
  cudaStream_t stream;
  size_t bytes;
  void* data;
  std::atomic<bool> in_use{true};
};

// Lets this thread call cudaMalloc and cudaFree during a capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// The driver calls back once the graph and its copies are gone and their launches have ended. It
// allows no CUDA call there, so the memory is freed when the next block is needed.
void tie_to_graph(Block& block, cudaGraph_t graph) {
  const auto release = [](void* released) { static_cast<Block*>(released)->in_use = false; };
  cudaUserObject_t owner = nullptr;
  check_cuda(cudaUserObjectCreate(&owner, &block, release, 1, cudaUserObjectNoDestructorSync),
             "cudaUserObjectCreate");
  check_cuda(cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove),
             "cudaGraphRetainUserObject");
}

// Returns null if the limit leaves no room.
void* block_for(const Capture& capture, size_t bytes, int device, cudaStream_t stream) {
  static std::mutex mutex;
  static auto& blocks = *new std::list<Block>;  // Graphs may outlive static objects.
  const std::lock_guard lock(mutex);
  for (const Block& block : blocks) {
    if (block.capture == capture.id && block.stream == stream && block.bytes >= bytes) {
      return block.data;
    }
  }

  const RelaxedCapture relaxed;
  size_t total = bytes;
  blocks.remove_if([&](const Block& block) {
    if (block.device != device) return false;
    if (!block.in_use) return cudaFree(block.data) == cudaSuccess;
    total += block.bytes;
    return false;
  });
  if (total > kMostBytesInBlocks) return nullptr;

  void* data = nullptr;
  if (const cudaError_t status = cudaMalloc(&data, bytes); status != cudaSuccess) {
    cudaGetLastError();
    FLASHINFER_RAISE(MemoryError) << "allocating " << bytes << " bytes for a CUDA graph failed: "
                                  << cudaGetErrorString(status);
  }
  Block& block = blocks.emplace_back();
  block.device = device;
  block.capture = capture.id;
  block.stream = stream;
  block.bytes = bytes;
  block.data = data;
  tie_to_graph(block, capture.graph);
  return data;
}

}  // namespace

Workspace::Workspace(size_t bytes, int device, cudaStream_t stream, bool pooled) : stream_(stream) {
  if (bytes == 0) return;
  Capture capture;
  if (!pooled) {
    check_cuda(cudaStreamGetCaptureInfo(stream, &capture.status, &capture.id, &capture.graph),
               "cudaStreamGetCaptureInfo");
  }
  if (capture.status != cudaStreamCaptureStatusActive) {
    const int64_t size = bytes;
    borrowed_ =
        tvm::ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {&size, 1}, kUInt8, {kDLCUDA, device});
    data_ = borrowed_.data_ptr();
    return;
  }
  data_ = block_for(capture, bytes, device, stream);
  if (data_) return;
  check_cuda(cudaMallocAsync(&data_, bytes, stream), "cudaMallocAsync");
  is_graph_allocation_ = true;
}

Workspace::~Workspace() {
  if (is_graph_allocation_) cudaFreeAsync(data_, stream_);
}

}  // namespace flashinfer::gemm
