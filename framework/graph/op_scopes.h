// Scopes by which the engine changes or watches what ops do.
#pragma once

#include <dyseg/framework/op.h>

namespace dyseg {

/// Within its scope, this thread takes no fast path: fused ops run as their parts, and the device's library does every
/// convolution and product. Tests compare the two ways, and an observer sees only elementary ops.
class PlainOps {
 public:
  PlainOps();
  ~PlainOps();
  PlainOps(const PlainOps&) = delete;
  PlainOps& operator=(const PlainOps&) = delete;

  static bool active();
};

/// Within its scope, the cheapest of the ops that have a cost do not keep their results for backward, but run again.
class Recompute {
 public:
  /// All that cost less than `cost` for each value, and the first `count` that cost just that.
  struct Choice {
    int64_t cost = 0, count = 0;
  };

  explicit Recompute(Choice choice);
  ~Recompute();
  Recompute(const Recompute&) = delete;
  Recompute& operator=(const Recompute&) = delete;

  bool takes(int64_t cost);
  /// Of each op that has asked.
  const std::vector<int64_t>& costs() const { return costs_; }

 private:
  Choice choice_;
  std::vector<int64_t> costs_;
  Recompute* outer_;
};

/// Within its scope, hears of each trainable leaf as soon as a backward pass has run the last op that uses it.
class GradientObserver {
 public:
  using Callback = std::function<void(const Tensor& leaf)>;
  explicit GradientObserver(Callback callback);
  ~GradientObserver();
  GradientObserver(const GradientObserver&) = delete;
  GradientObserver& operator=(const GradientObserver&) = delete;

 private:
  Callback callback_;
  const Callback* outer_;
};

/// Within its scope, sees every op that this thread records, with or without a graph.
class OpObserver {
 public:
  using Callback = std::function<void(const Op& op, const Tensor& output)>;

  explicit OpObserver(Callback callback);
  ~OpObserver();
  OpObserver(const OpObserver&) = delete;
  OpObserver& operator=(const OpObserver&) = delete;

 private:
  Callback callback_;
  const Callback* outer_;
};

}  // namespace dyseg
