#include <algorithm>
#include <cstring>

#include <dyseg/framework/cuda/staging.h>

namespace dyseg::cuda {

void Staging::upload(void* destination, const void* source, size_t bytes, cudaStream_t stream) {
  constexpr size_t kAlignment = 256;
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < bytes;) {
    if (used_ == kHalfBytes) turn();
    const size_t piece = std::min(bytes - done, kHalfBytes - used_);
    char* pinned = halves_[0].memory + used_;
    std::memcpy(pinned, static_cast<const char*>(source) + done, piece);
    DYSEG_CUDA(cudaMemcpyAsync, static_cast<char*>(destination) + done, pinned, piece, cudaMemcpyHostToDevice, stream);
    halves_[0].readers.try_emplace(stream);
    used_ += (piece + kAlignment - 1) / kAlignment * kAlignment;
    done += piece;
  }
}

void Staging::turn() {
  for (Half& half : halves_) {
    if (half.memory == nullptr)
      DYSEG_CUDA(cudaHostAlloc, reinterpret_cast<void**>(&half.memory), kHalfBytes, cudaHostAllocDefault);
  }
  for (const auto& [stream, read] : halves_[0].readers) read.record(stream);
  std::swap(halves_[0], halves_[1]);
  for (const auto& [stream, read] : halves_[0].readers) read.wait();
  halves_[0].readers.clear();
  used_ = 0;
}

}  // namespace dyseg::cuda
