#pragma once

#include <array>
#include <map>
#include <mutex>

#include <dyseg/framework/cuda/event.h>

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
    std::map<cudaStream_t, Event> readers;  ///< Each is recorded behind its stream's last copy.
  };

  void turn();

  std::mutex mutex_;
  std::array<Half, 2> halves_;
  size_t used_ = kHalfBytes;
};

}  // namespace dyseg::cuda
