#include <utility>

#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/cuda/cudnn/attention_plans.h>
#include <dyseg/framework/support/log.h>

namespace dyseg::cuda {

std::optional<AttentionPlans::Plan> AttentionPlans::make_plan(const Attention& attention, cudnnHandle_t handle) {
  const std::optional<Descriptor> graph = describe_graph(AttentionKind::of(attention), handle);
  if (!graph) return std::nullopt;
  constexpr size_t kMostTries = 3;
  const auto configs = allowed_configs(*graph, CUDNN_HEUR_MODE_A, Engines::All, {Precision::Bf16}, {handle});
  for (size_t rank = 0; rank < std::min(configs.size(), kMostTries); ++rank) {
    const auto plan = try_plan(configs[rank], {handle});
    if (plan && workspace_bytes_of(*plan) <= attention.most_workspace_bytes()) return Plan{*graph, *plan};
  }
  return std::nullopt;
}

bool AttentionPlans::run(const Attention& attention, cudnnHandle_t handle) {
  const AttentionKind kind = AttentionKind::of(attention);
  if (!plans_.contains(kind)) {
    const bool has_engine = plans_.emplace(kind, make_plan(attention, handle)).first->second.has_value();
    if (!has_engine && !std::exchange(has_told_, true)) {
      log_info(
          "cuDNN has no fused attention for {} queries and {} keys of depth {}, so it runs as matrix products. It "
          "needs cuDNN 9.15.1 with NVRTC, and more than one of each.",
          kind.queries, kind.keys, kind.depth);
    }
  }
  const std::optional<Plan>& found = plans_.at(kind);
  if (!found) return false;
  const AttentionOperands operands(attention);
  const Tensor workspace =
      empty({std::max<int64_t>(workspace_bytes_of(found->plan), 1)}, attention.y.device(), DType::UInt8);
  DYSEG_CUDNN(cudnnBackendExecute, handle, found->plan.get(),
              describe_addresses(operands.addresses(), workspace).get());
  Tally::note_product();
  return true;
}

}  // namespace dyseg::cuda
