// Scopes by which the engine changes or watches what ops do.
#pragma once

#include <set>
#include <string>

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

/// Within its scope, the convolutions of these layers do not keep their results for backward, but compute them again.
class Recompute {
 public:
  explicit Recompute(const std::set<std::string>& layers);
  ~Recompute();
  Recompute(const Recompute&) = delete;
  Recompute& operator=(const Recompute&) = delete;
  /// Of the layer that is running.
  static bool wanted();

 private:
  const std::set<std::string>* outer_;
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
