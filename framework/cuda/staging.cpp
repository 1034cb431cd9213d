#include <algorithm>
#include <cstring>

#include <dyseg/framework/cuda/libraries.h>
#include <dyseg/framework/cuda/staging.h>

namespace dyseg::cuda {

void Staging::upload(void* destination, const void* source, size_t bytes, cudaStream_t stream) {
  constexpr size_t kAlignment = 256;
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < bytes;) {
    if (used_ == kHalfBytes) turn(stream);
    const size_t piece = std::min(bytes - done, kHalfBytes - used_);
    char* pinned = halves_[0].memory + used_;
    std::memcpy(pinned, static_cast<const char*>(source) + done, piece);
    DYSEG_CUDA(cudaMemcpyAsync, static_cast<char*>(destination) + done, pinned, piece, cudaMemcpyHostToDevice, stream);
    used_ += (piece + kAlignment - 1) / kAlignment * kAlignment;
    done += piece;
  }
}

void Staging::turn(cudaStream_t stream) {
  for (Half& half : halves_) {
    if (half.memory == nullptr)
      DYSEG_CUDA(cudaHostAlloc, reinterpret_cast<void**>(&half.memory), kHalfBytes, cudaHostAllocDefault);
    if (half.read == nullptr) DYSEG_CUDA(cudaEventCreateWithFlags, &half.read, cudaEventDisableTiming);
  }
  DYSEG_CUDA(cudaEventRecord, halves_[0].read, stream);
  std::swap(halves_[0], halves_[1]);
  if (const cudaError_t status = cudaEventQuery(halves_[0].read); status == cudaErrorNotReady) {
    cudaGetLastError();  // Some runtimes keep that status for the next launch to report.
    DYSEG_CUDA(cudaEventSynchronize, halves_[0].read);
  } else {
    check(status, "cudaEventQuery");
  }
  used_ = 0;
}

}  // namespace dyseg::cuda
