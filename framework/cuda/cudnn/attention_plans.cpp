#include <utility>

#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/cuda/cudnn/attention_plans.h>
#include <dyseg/framework/support/log.h>

namespace dyseg::cuda {

std::optional<AttentionPlans::Plan> AttentionPlans::make_plan(const AttentionKind& kind, cudnnHandle_t handle) {
  const std::optional<Descriptor> graph = describe_graph(kind, handle);
  if (!graph) return std::nullopt;
  // Some engines keep all the scores. This much is less than the float32 copies that the memory plan counts on.
  const int64_t most_bytes = (1 << 20) + 8 * kind.images * kind.heads * (kind.queries + kind.keys) * kind.depth;
  constexpr size_t kMostTries = 3;
  const auto configs = allowed_configs(*graph, CUDNN_HEUR_MODE_A, Engines::All, {Precision::Bf16}, {handle});
  for (size_t rank = 0; rank < std::min(configs.size(), kMostTries); ++rank) {
    const auto plan = try_plan(configs[rank], {handle});
    if (plan && workspace_bytes_of(*plan) <= most_bytes) return Plan{*graph, *plan};
  }
  return std::nullopt;
}

bool AttentionPlans::run(const Attention& attention, bool deterministic, cudnnHandle_t handle) {
  const AttentionKind kind = AttentionKind::of(attention);
  // It sums dq in any order, although its engines carry no such note.
  if (kind.is_backward && deterministic) return false;
  if (!plans_.contains(kind)) {
    if (plans_.size() == kMostKinds) return false;
    const bool has_engine = plans_.emplace(kind, make_plan(kind, handle)).first->second.has_value();
    if (!has_engine && !std::exchange(has_told_, true)) {
      log_info(
          "cuDNN has no fused attention for {} queries and {} keys of depth {}, so dyseg's slower kernels run. It "
          "needs cuDNN 9.15.1 with NVRTC, and a depth of 8, 16, ... or 128.",
          kind.queries, kind.keys, kind.depth);
    }
  }
  const std::optional<Plan>& found = plans_.at(kind);
  if (!found) return false;
  const AttentionOperands operands(attention);
  const Tensor workspace =
      empty({std::max<int64_t>(workspace_bytes_of(found->plan), 1)}, attention.q.device(), DType::UInt8);
  DYSEG_CUDNN(cudnnBackendExecute, handle, found->plan.get(),
              describe_addresses(operands.addresses(), workspace).get());
  Tally::note_product();
  return true;
}

}  // namespace dyseg::cuda
