#pragma once

#include <dyseg/framework/cuda/cudnn/attention_graph.h>
#include <dyseg/framework/cuda/cudnn/engines.h>

namespace dyseg::cuda {

/// cuDNN's fused attention. It compiles a kernel for each size, which would cost more than it saves on images that all
/// differ. So only the first sizes get one, and they keep it.
class AttentionPlans {
 public:
  static constexpr size_t kMostKinds = 64;

  /// False if there is no engine for it.
  bool run(const Attention& attention, bool deterministic, cudnnHandle_t handle);

 private:
  struct Plan {
    Descriptor graph, plan;
  };

  static std::optional<Plan> make_plan(const AttentionKind& kind, cudnnHandle_t handle);

  std::map<AttentionKind, std::optional<Plan>> plans_;
  bool has_told_ = false;
};

}  // namespace dyseg::cuda
