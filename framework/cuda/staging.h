#pragma once

#include <array>
#include <mutex>

#include <dyseg/framework/cuda/stream.h>

namespace dyseg::cuda {

/// Uploads through pinned memory, so that neither the host nor the stream waits for the other. While the GPU reads one
/// half, the host fills the other. It waits only when it is a whole half ahead.
class Staging {
 public:
  void upload(void* destination, const void* source, size_t bytes, cudaStream_t stream);

 private:
  static constexpr size_t kHalfBytes = size_t{64} << 20;

  struct Half {
    char* memory = nullptr;
    cudaEvent_t read = nullptr;  ///< Recorded behind the last copy from it.
  };

  void turn(cudaStream_t stream);

  std::mutex mutex_;
  std::array<Half, 2> halves_;
  size_t used_ = kHalfBytes;
};

}  // namespace dyseg::cuda
