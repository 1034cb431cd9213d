// Stream capture, and the launch of what it gives.
#pragma once

#include <any>
#include <memory>
#include <vector>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/staging.h>

namespace dyseg::cuda {

/// What a thread is capturing. Meanwhile its work goes to `stream`, so that other threads can go on using the device's.
struct Capture {
  /// Of the calling thread, or null.
  static Capture* current();

  Device device;
  cudaStream_t stream;
  std::vector<std::any> kept = {};  ///< What has to live as long as the graph.
};

class Executable {
 public:
  /// `idle` is a stream that no other thread uses during the call.
  Executable(Device device, cudaStream_t idle, const std::function<void()>& work);
  void launch() const;

 private:
  Capture capture_;
  std::shared_ptr<CUgraphExec_st> handle_;
};

/// Uploads on a stream of their own, beside the launch before. Only a copy within the device comes between two
/// launches.
class FedGraph : public DeviceGraph {
 public:
  FedGraph(Device device, Executable executable, UploadBuffer buffer, Staging& staging, cudaStream_t upload_stream);
  void launch(std::span<const Upload> uploads) override;

 private:
  void deliver(std::span<const Upload> uploads);

  Device device_;
  Executable executable_;
  UploadBuffer buffer_;
  Staging& staging_;
  cudaStream_t upload_stream_;
  Event landing_is_free_, uploads_arrived_;
};

}  // namespace dyseg::cuda
