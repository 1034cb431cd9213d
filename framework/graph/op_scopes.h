// Scopes by which the engine changes or watches what ops do.
#pragma once

#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// Within its scope, this thread takes no fast path: fused ops run as their parts, and the device's library does every
/// convolution and product. Tests compare the two ways, and an observer sees only elementary ops.
using PlainOps = ModeScope<&ThreadModes::plain_ops>;

/// Within its scope, the cheapest of the ops that have a cost do not keep their results for backward, but run again.
class Recompute {
 public:
  /// All that cost less than `cost` for each value, and the first `count` that cost just that.
  struct Choice {
    int64_t cost = 0, count = 0;
  };

  explicit Recompute(Choice choice);

  bool takes(int64_t cost);
  /// Of each op that has asked.
  const std::vector<int64_t>& costs() const { return costs_; }

 private:
  Choice choice_;
  std::vector<int64_t> costs_;
  ScopedValue<Recompute*> is_current_;
};

/// Sees every op that its thread records, with or without a graph.
class OpObserver : Observer {
 public:
  using Callback = std::function<void(const Op& op, const Tensor& output)>;
  explicit OpObserver(Callback callback) : callback_(std::move(callback)) {}

 private:
  void on_op_result(const Op& op, const Tensor& output) override { callback_(op, output); }

  Callback callback_;
};

/// loss.backward(), during which the parameters' gradients, with what earlier calls left in them, are summed over the
/// ranks. Outside a GlobalBatch it is just backward().
void backward_over_ranks(const Tensor& loss, const NamedTensors& parameters);

}  // namespace dyseg
