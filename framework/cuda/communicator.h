#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <stop_token>
#include <string>

#include <dyseg/framework/cuda/staging.h>

struct ncclComm;  // NOLINT(readability-identifier-naming)

namespace dyseg::cuda {

/// Sums over the ranks' GPUs, by NCCL. A sum whose peer is gone holds its stream for ever, and the host may then block
/// in any CUDA call. So a thread watches for errors and stalls, and aborts the communicator, which frees the stream.
class Communicator {
 public:
  /// Every rank must call it, with its GPU as the current device. It has to live as long as the process.
  explicit Communicator(int device_index);

  /// Goes onto the stream, in order with the kernels, so the host does not wait.
  void sum(float* values, int64_t count, cudaStream_t stream);
  /// The work that `stream` has by now must end within the ranks' time-out, unless more follows.
  void expect_progress(cudaStream_t stream);
  /// Aborted sums leave wrong values behind, so this must pass before anything from the GPU is believed.
  void require_sound() const;

 private:
  using Clock = std::chrono::steady_clock;

  /// NCCL must not be aborted during a call.
  [[nodiscard]] std::unique_lock<std::mutex> enter();
  void watch(const std::stop_token& stop, int device_index);
  /// "" if there is none. `in_call` says that another thread is inside NCCL.
  std::string find_failure(bool in_call) const;

  ncclComm* handle_ = nullptr;
  std::mutex call_mutex_;
  Event latest_work_;
  std::atomic<Clock::time_point> latest_activity_ = Clock::now();
  std::string failure_;
  std::atomic<bool> failed_ = false;
};

}  // namespace dyseg::cuda
