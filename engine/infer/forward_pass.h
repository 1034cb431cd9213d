#pragma once

#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/framework/backend/kept_weights.h>
#include <dyseg/framework/replay/replay.h>
#include <dyseg/ops/nn/batch_norm/folded_norm.h>

namespace dyseg {

/// Runs a network that is in evaluation mode. On a GPU's tuned path, once images of one size keep coming, it keeps the
/// folded and bfloat16 weights and replays a graph. A CPU in bf16 keeps its repacked weights. So call release_caches()
/// before the network changes.
class ForwardPass {
 public:
  /// Of one size, which run as they are: timing the engines is not worth it for so few.
  static constexpr int kFirstRuns = 2;
  static constexpr int kRunsToSettle = kFirstRuns + Replay::kRunsToSettle;

  explicit ForwardPass(const Model& model) : model_(model), replay_(model.device, "Inference") {}

  /// The task's stacked outputs.
  Logits logits(const Tensor& image);
  Tensor labels(const Tensor& image);

  /// Whether there is room for what it would keep: a pass's memory, and the weights once more.
  void allow_keeping(bool allowed) { may_keep_ = allowed; }
  bool keeps_memory() const { return runs_ > kFirstRuns; }
  void release_caches();

 private:
  enum Output { kLogits, kLabels };

  Tensor run(const Tensor& image, Output output);
  void free_kept();

  const Model& model_;
  bool may_keep_ = true;
  std::unique_ptr<TracedPass> pass_;
  int64_t runs_ = 0;  // At that shape.
  FoldedWeights folded_;
  KeptWeights repacked_;
  Replay replay_;
};

}  // namespace dyseg
