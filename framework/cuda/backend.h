#pragma once

#include <mutex>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/communicator.h>
#include <dyseg/framework/cuda/cudnn/attention_graph.h>
#include <dyseg/framework/cuda/cudnn/convolution_plan.h>
#include <dyseg/framework/cuda/staging.h>
#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg::cuda {

/// One GPU, whose kernels run on one stream. It lives as long as the process, so it frees nothing.
class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int index);

  cudaStream_t activate() const;
  /// After work that may hold sums over the ranks. See Communicator.
  void expect_progress();

  std::string describe() const override { return description_; }
  std::string identity() const override { return identity_; }
  int64_t multiprocessor_count() const override { return multiprocessors_; }
  CachingAllocator& allocator() override { return allocator_; }
  void configure(const ComputeOptions& options) override;
  ComputeOptions options() const override { return options_; }
  bool supports(Precision precision) const override { return precision == Precision::Fp32 || capability_ >= 80; }
  size_t available_bytes() override;
  void copy(void* destination, const void* source, size_t bytes, Transfer transfer) override;
  void synchronize() override;
  std::unique_ptr<DeviceGraph> capture(const std::function<void()>& work, UploadBuffer buffer) override;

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
  bool attend(const Attention& attention) override;
  bool wants_padding(const Attention& attention) override;
  void sum_over_ranks(float* values, int64_t count, bool in_background) override;

 private:
  /// A library handle serves one thread at a time, on the current device.
  [[nodiscard]] std::unique_lock<std::mutex> use_libraries();
  void prepare_cublas();
  /// The plan for a convolution, on the engine that was timed as the fastest if there is one, or if it is time to look.
  std::shared_ptr<ConvolutionPlan> plan_for(const ConvolutionKind& kind, const Operands& operands);
  float milliseconds_of(const std::function<void()>& work) const;

  int index_;
  int capability_ = 0;
  std::string description_, identity_;
  int64_t multiprocessors_ = 0;
  CachingAllocator allocator_;
  cudaStream_t stream_ = nullptr, upload_stream_ = nullptr;
  std::mutex capture_mutex_, library_mutex_;
  cudaStream_t capture_stream_ = nullptr, timing_stream_ = nullptr;  // Only for capturing, each under its mutex.
  cudnnHandle_t cudnn_ = nullptr;
  cublasHandle_t cublas_ = nullptr;  // Made by the first GEMM.
  void* cublas_workspace_ = nullptr;
  ComputeOptions options_;
  Staging staging_;
  std::optional<Communicator> communicator_;  // Made by the first sum.
  LruCache<std::string, ConvolutionPlan> plans_{1024};
  AttentionPlans attention_plans_;
  std::optional<CardNotes> fastest_engines_;
};

}  // namespace dyseg::cuda
