#pragma once

#include <optional>
#include <string>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/cudnn/descriptor.h>
#include <dyseg/framework/cuda/cudnn/engines.h>

namespace dyseg::cuda {

// A convolution, and what is fused behind it, in the terms of cuDNN's graph API.

struct ConvolutionKind {
  /// In one line, which differs between any two kinds.
  std::string describe() const;

  Convolution convolution;
  Convolution::Pass pass;
  DType dtype;  ///< Of all operands.
  Fusion fusion = {};
};

/// As in Backend::convolve().
struct Operands {
  const Tensor& result_of(Convolution::Pass pass) const { return pass == Convolution::Pass::Forward ? y : x; }
  Tensor& result_of(Convolution::Pass pass) { return pass == Convolution::Pass::Forward ? y : x; }

  Tensor x, w, y;
  Epilogue epilogue;
};

/// `handle` may be null.
Descriptor describe_graph(const ConvolutionKind& kind, cudnnHandle_t handle);
Descriptor describe_pointers(const Operands& operands, Fusion fusion, const Tensor& workspace);

/// One kind of convolution, on the best-ranked cuDNN engine that the options allow and that works. The engines that do
/// the fusion rank first. The others leave the epilogue to a kernel of ours.
class ConvolutionPlan {
 public:
  using Timer = std::function<float(const std::function<void()>&)>;

  static constexpr int64_t kLargestWorkspace = int64_t{1} << 30;

  ConvolutionPlan(const ConvolutionKind& kind, const ComputeOptions& options, PlanTarget target);

  bool fuses() const { return engine_.rank < fusing_; }
  /// On the engine that ran last, as a capture must.
  void run(const Operands& operands) const;
  /// If the engine fails, the next one takes its place. If its workspace does not fit, that is only for this run.
  void run_or_give_way(const Operands& operands);

  /// Times the best-ranked engines, and keeps the fastest. Returns its rank, unless one was left out for want of
  /// memory.
  std::optional<int64_t> tune(Operands operands, const Timer& milliseconds_of);
  /// Takes the engine that tune() chose in another process, if there is one of that rank.
  void adopt(int64_t rank);
  bool is_tuned() const { return tuned_; }

 private:
  struct Engine {
    Descriptor plan;
    int64_t workspace_bytes;
    size_t rank;
  };

  /// Fills configs_.
  Engine best_ranked(const ComputeOptions& options);
  /// The first from rank `first` on that cuDNN can plan.
  std::optional<Engine> find_engine(size_t first) const;
  std::vector<Engine> engines_worth_timing() const;
  /// The result holds the engine's memory, and runs it without allocating.
  std::function<void()> prepare(const Engine& engine, const Operands& operands) const;

  ConvolutionKind kind_;
  PlanTarget target_;
  std::vector<Descriptor> graphs_, configs_;
  size_t fusing_ = 0;  // How many of the configs.
  Engine engine_;
  std::optional<Engine> latest_;
  bool tuned_ = false;
};

}  // namespace dyseg::cuda
