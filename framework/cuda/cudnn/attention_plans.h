#pragma once

#include <dyseg/framework/cuda/cudnn/attention_graph.h>
#include <dyseg/framework/cuda/cudnn/engines.h>

namespace dyseg::cuda {

/// cuDNN's fused attention. It compiles a kernel for each size, which would cost more than it saves on images that all
/// differ. So after the first sizes, inference pads its tokens to one of a few counts.
class AttentionPlans {
 public:
  static constexpr size_t kKindsBeforePadding = 24;

  bool wants_padding(const Attention& attention) const {
    return plans_.size() >= kKindsBeforePadding && !plans_.contains(AttentionKind::of(attention));
  }
  /// False if there is no engine for it.
  bool run(const Attention& attention, cudnnHandle_t handle);

 private:
  struct Plan {
    Descriptor graph, plan;
  };

  static std::optional<Plan> make_plan(const Attention& attention, cudnnHandle_t handle);

  std::map<AttentionKind, std::optional<Plan>> plans_;
  bool has_told_ = false;
};

}  // namespace dyseg::cuda
