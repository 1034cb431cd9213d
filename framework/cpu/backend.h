#pragma once

#include <atomic>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/memory/allocator.h>

namespace dyseg::cpu {

/// Pages straight from the kernel: what the cache releases leaves the process, which malloc does not promise.
class HostMemory : public RawMemory {
 public:
  void* acquire(size_t bytes) override;
  void release(void* segment, size_t bytes) override;
  size_t page_bytes() const override;
  void set_accessible(void* address, size_t bytes, bool accessible) override;
};

class CpuBackend : public Backend {
 public:
  std::string describe() const override;
  CachingAllocator& allocator() override { return allocator_; }
  void configure(const ComputeOptions& options) override;
  ComputeOptions options() const override { return {.precision = precision_, .fused_norm = true}; }
  bool supports(Precision precision) const override;
  /// Weights are rounded as they are packed, so they need no copy.
  DType weight_type() const override { return DType::Float32; }
  void copy(void* destination, const void* source, size_t bytes, Transfer transfer) override;

  void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                const Tensor& y, const Epilogue& epilogue) override;
  bool skips_extra_channels(const Convolution& convolution) const override;
  bool applies_curves(const Convolution& convolution) const override;
  size_t workspace_bytes(const Convolution& convolution, Convolution::Pass pass) const override;
  void batch_norm_forward(const BatchNormTraining& norm, const Tensor& bias, const RunningStatistics& running,
                          const Tensor& y) override;
  void batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx, const Tensor& dscale,
                           const Tensor& dbias) override;
  void relu_forward(const Tensor& x, const Tensor& y) override;
  void relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) override;
  void gemm(const Matrix& a, const Matrix& b, const Matrix& product) override;
  bool fuses_attention() const override;
  bool attend(const Attention& attention) override;
  void sum_over_ranks(float* values, int64_t count, bool in_background) override;
  void finish_sums() override;

 private:
  CachingAllocator allocator_{"cpu", std::make_unique<HostMemory>()};
  std::atomic<Precision> precision_ = Precision::Fp32;
};

}  // namespace dyseg::cpu
