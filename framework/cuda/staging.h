#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include <dyseg/framework/cuda/libraries.h>

namespace dyseg::cuda {

/// A place in a stream of the current device.
class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming) {
    cudaEvent_t created = nullptr;
    DYSEG_CUDA(cudaEventCreateWithFlags, &created, flags);
    handle_.reset(created, cudaEventDestroy);
  }

  void record(cudaStream_t stream) const { DYSEG_CUDA(cudaEventRecord, handle_.get(), stream); }
  /// What `stream` is given from now on starts after the place last recorded.
  void hold_back(cudaStream_t stream) const { DYSEG_CUDA(cudaStreamWaitEvent, stream, handle_.get(), 0); }

  /// True also if no place was recorded.
  bool is_reached() const {
    const cudaError_t status = cudaEventQuery(handle_.get());
    if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
    if (status == cudaErrorNotReady) cudaGetLastError();  // Some runtimes keep it for the next launch to report.
    return status == cudaSuccess;
  }

  /// The host waits, unless the device is there already.
  void wait() const {
    if (!is_reached()) DYSEG_CUDA(cudaEventSynchronize, handle_.get());
  }

  /// Both were made with cudaEventDefault.
  float milliseconds_since(const Event& start) const {
    wait();
    float milliseconds = 0;
    DYSEG_CUDA(cudaEventElapsedTime, &milliseconds, start.handle_.get(), handle_.get());
    return milliseconds;
  }

 private:
  std::shared_ptr<CUevent_st> handle_;
};

/// Uploads through pinned memory, so that neither the host nor the stream waits for the other. While the GPU reads one
/// half, the host fills the other. It waits only when it is a whole half ahead.
class Staging {
 public:
  void upload(void* destination, const void* source, size_t bytes, cudaStream_t stream);

 private:
  static constexpr size_t kHalfBytes = size_t{64} << 20;

  struct Half {
    char* memory = nullptr;
    std::map<cudaStream_t, Event> readers;  ///< Each is recorded behind its stream's last copy.
  };

  void turn();

  std::mutex mutex_;
  std::array<Half, 2> halves_;
  size_t used_ = kHalfBytes;
};

}  // namespace dyseg::cuda
