#pragma once

#include <mutex>
#include <tuple>

#include <dyseg/framework/backend.h>
#include <dyseg/framework/cuda/convolution_plan.h>
#include <dyseg/framework/cuda/staging.h>
#include <dyseg/framework/lru_cache.h>

namespace dyseg::cuda {

/// One GPU, with one stream. It lives as long as the process, so it frees nothing.
class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int index);

  cudaStream_t activate() const;

  std::string describe() const override { return description_; }
  CachingAllocator& allocator() override { return allocator_; }
  void configure(const ComputeOptions& options) override { options_ = options; }
  ComputeOptions options() const override { return options_; }
  size_t available_bytes() override;
  void copy(void* destination, const void* source, size_t bytes, Transfer transfer) override;
  void synchronize() override;

  void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                const Tensor& y, const Epilogue& epilogue) override;
  size_t workspace_bytes(const Convolution& convolution, Convolution::Pass pass) const override;
  void batch_norm_forward(const BatchNormTraining& norm, const Tensor& bias, const RunningStatistics& running,
                          const Tensor& y) override;
  void batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx, const Tensor& dscale,
                           const Tensor& dbias) override;
  void relu_forward(const Tensor& x, const Tensor& y) override;
  void relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) override;
  void gemm(const Matrix& a, const Matrix& b, const Matrix& product) override;
  void sum_over_ranks(float* values, int64_t count, bool in_background) override;

 private:
  /// A library handle serves one thread at a time, on the current device.
  [[nodiscard]] std::unique_lock<std::mutex> use_libraries();

  int index_;
  std::string description_;
  CachingAllocator allocator_;
  cudaStream_t stream_ = nullptr;
  std::mutex library_mutex_;
  cudnnHandle_t cudnn_ = nullptr;
  cublasHandle_t cublas_ = nullptr;  // Made by the first GEMM.
  Tensor cublas_workspace_;
  ComputeOptions options_;
  Staging staging_;
  void* communicator_ = nullptr;  // NCCL's, made by the first sum.
  LruCache<std::tuple<Convolution::Key, DType, Precision, bool, bool>, ConvolutionPlan> plans_{1024};
};

}  // namespace dyseg::cuda
