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

/// One pass of one convolution, on the best-ranked cuDNN engine that the options allow and that works.
class ConvolutionPlan {
 public:
  static constexpr int64_t kLargestWorkspace = int64_t{1} << 30;

  /// All three tensors are of type `dtype`.
  ConvolutionPlan(const Convolution& convolution, Convolution::Pass pass, DType dtype, const ComputeOptions& options,
                  PlanTarget target);

  /// If the engine fails, or its workspace does not fit, the next one takes its place.
  void run(const Tensor& x, const Tensor& w, const Tensor& y);
  /// Runs the best-ranked engines in turn, and keeps the fastest. It waits for the device.
  void tune(cudaStream_t stream, const Tensor& x, const Tensor& w, const Tensor& y);

 private:
  struct Engine {
    Descriptor plan;
    int64_t workspace_bytes;
    size_t rank;
  };

  /// The first from rank `first` on that cuDNN can plan.
  std::optional<Engine> find_engine(size_t first) const;
  void execute(const Engine& engine, const Tensor& x, const Tensor& w, const Tensor& y) const;

  PlanTarget target_;
  Descriptor graph_;
  std::vector<Descriptor> configs_;
  std::optional<Engine> engine_;
};

}  // namespace dyseg::cuda
