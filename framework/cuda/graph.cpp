#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/backend.h>
#include <dyseg/framework/cuda/graph.h>
#include <dyseg/framework/scopes.h>

namespace dyseg::cuda {
namespace {

thread_local Capture* under_way = nullptr;

std::shared_ptr<CUgraph_st> captured(Capture& capture, const std::function<void()>& work) {
  activate(capture.device);
  // In the global mode, a wait or an allocation on any other thread would fail, and spoil the capture.
  DYSEG_CUDA(cudaStreamBeginCapture, capture.stream, cudaStreamCaptureModeThreadLocal);

  std::exception_ptr failure;
  try {
    const ScopedValue capturing(under_way, &capture);
    work();
  } catch (...) {
    failure = std::current_exception();
  }

  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(capture.stream, &graph);
  auto owner = graph == nullptr ? nullptr : std::shared_ptr<CUgraph_st>(graph, cudaGraphDestroy);
  cudaGetLastError();  // Or the next kernel launch would report it.
  if (failure) std::rethrow_exception(failure);
  check(status, "cudaStreamEndCapture");
  return owner;
}

}  // namespace

Capture* Capture::current() { return under_way; }

Executable::Executable(Device device, cudaStream_t idle, const std::function<void()>& work) : capture_{device, idle} {
  cudaGraphExec_t created = nullptr;
  const cudaError_t status = cudaGraphInstantiateWithFlags(&created, captured(capture_, work).get(), 0);
  cudaGetLastError();
  check(status, "cudaGraphInstantiateWithFlags");
  handle_.reset(created, cudaGraphExecDestroy);  // CUDA lets a launch that is under way finish.
}

void Executable::launch() const { DYSEG_CUDA(cudaGraphLaunch, handle_.get(), activate(capture_.device)); }

FedGraph::FedGraph(Device device, Executable executable, UploadBuffer buffer, Staging& staging,
                   cudaStream_t upload_stream)
    : device_(device),
      executable_(std::move(executable)),
      buffer_(buffer),
      staging_(staging),
      upload_stream_(upload_stream) {
  landing_is_free_.record(activate(device_));  // Work that is still queued may use the memory's earlier tensors.
}

void FedGraph::launch(std::span<const Upload> uploads) {
  if (buffer_.bytes > 0) deliver(uploads);
  executable_.launch();
  static_cast<CudaBackend&>(backend(device_)).expect_progress();
  LaunchCounter::note_graph_launch();
}

void FedGraph::deliver(std::span<const Upload> uploads) {
  cudaStream_t stream = activate(device_);
  landing_is_free_.hold_back(upload_stream_);
  for (const Upload& upload : uploads)
    staging_.upload(static_cast<char*>(buffer_.landing) + upload.offset, upload.source, upload.bytes, upload_stream_);
  uploads_arrived_.record(upload_stream_);
  uploads_arrived_.hold_back(stream);
  backend(device_).copy(buffer_.destination, buffer_.landing, buffer_.bytes, Transfer::WithinDevice);
  landing_is_free_.record(stream);
}

}  // namespace dyseg::cuda
