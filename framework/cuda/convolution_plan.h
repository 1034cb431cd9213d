#pragma once

#include <optional>

#include <dyseg/framework/backend.h>
#include <dyseg/framework/cuda/descriptor.h>

namespace dyseg::cuda {

/// What cuDNN plans for: a GPU's handle or, where there is no GPU, a description of one.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> device_properties = std::nullopt;
};

/// One pass of one convolution, on the best-ranked cuDNN engine that is repeatable and computes in true float32.
class ConvolutionPlan {
 public:
  static constexpr int64_t kLargestWorkspace = int64_t{1} << 30;

  ConvolutionPlan(const Convolution& convolution, Convolution::Pass pass, const PlanTarget& target);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void run(cudnnHandle_t handle, const Tensor& x, const Tensor& w, const Tensor& y) const;

 private:
  Descriptor graph_;
  std::optional<Descriptor> plan_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace dyseg::cuda
