// Attention in bfloat16, in the terms of cuDNN's graph API.
#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/cudnn/descriptor.h>
#include <dyseg/framework/cuda/cudnn/engines.h>

namespace dyseg::cuda {

struct AttentionKind {
  static AttentionKind of(const Attention& a) {
    return {a.images(),  a.heads(),       a.queries(),          a.keys(), a.depth(), a.q.pitch(),
            a.k.pitch(), a.is_backward(), a.real_keys.defined()};
  }
  auto operator<=>(const AttentionKind&) const = default;

  int64_t images, heads, queries, keys, depth;
  int64_t query_pitch, key_pitch;  ///< From token to token. The values have the keys'.
  bool is_backward = false, is_padded = false;
};

/// Nothing if the size, or the version of cuDNN, is known not to work. `handle` may be null.
std::optional<Descriptor> describe_graph(const AttentionKind& kind, cudnnHandle_t handle);

/// What a graph reads and writes, with the memory that backward needs besides. The Attention must outlive it.
class AttentionOperands {
 public:
  explicit AttentionOperands(const Attention& a);
  const Addresses& addresses() const { return addresses_; }

 private:
  Tensor expected_, dq_sums_;
  Addresses addresses_;
};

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
